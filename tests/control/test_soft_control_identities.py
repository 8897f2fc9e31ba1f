import pytest
import torch

from smallfm.control.tilt import SoftControl
from smallfm.core.tensors import compute_gradient
from smallfm.flow.noise import sample_normal, sample_sobol_normal
from smallfm.flow.ode import integrate_ode


def test_quadratic_tilt_halves_the_variance_of_a_standard_normal():
    bank = sample_sobol_normal(2000, 1)
    control = SoftControl.from_samples(bank, -bank[:, 0].square() / 2, alpha=1.0)

    def compute_standard_normal_velocity(x, t):
        return (2 * t - 1) / ((1 - t) ** 2 + t**2) * x

    state = integrate_ode(compute_standard_normal_velocity, sample_sobol_normal(1000, 1), control)
    assert state.x.var() == pytest.approx(0.5, abs=0.02)


def test_soft_control_is_the_scaled_gradient_of_the_log_backward_message():
    bank, x, t = sample_normal(300, 2, 0).double(), sample_normal(9, 2, 1).double(), 0.6
    control = SoftControl.from_samples(bank, bank[:, 0].sin(), alpha=0.5)
    gradient = compute_gradient(lambda y: control.compute_backward_message(y, t).log(), x)
    torch.testing.assert_close(control(x, t), (1 - t) / t * gradient)
