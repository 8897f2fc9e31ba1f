import torch
from hypothesis import given, strategies as st
from torch.testing import assert_close

from smallfm import PointFlow
from smallfm.data import spiral
from smallfm.flow.closed_form import compute_mixture_velocity
from smallfm.flow.noise import sample_normal
from smallfm.flow.ode import integrate_ode
from tests.support.measures import compute_kolmogorov_distance


@given(st.floats(0, 0.98), st.floats(0, 0.3), st.integers(1, 9), st.integers(0, 99))
def test_the_closed_form_equals_its_formula(t, blur, dim, seed):
    x, centres = sample_normal(12, dim, seed).double().split([5, 7])
    variance = (1 - t) ** 2 + (t * blur) ** 2
    mean = (-torch.cdist(x, t * centres).square() / (2 * variance)).softmax(dim=1) @ centres
    expected = mean + (t * blur**2 - (1 - t)) * (x - t * mean) / variance
    assert_close(compute_mixture_velocity(x, x.new_tensor([[t]]), centres, blur), expected)


def test_the_closed_form_flow_samples_its_class():
    flow = PointFlow(spiral.create_spiral(), blur=0.005)
    x = integrate_ode(lambda x, t: flow(x, t, 4), sample_normal(2000, 2, 0)).x
    assert spiral.find_off_class(x, 4).float().mean() < 0.02
    assert compute_kolmogorov_distance(x, 4) < 0.05
    assert spiral.find_off_class(x, 5).float().mean() > 0.9
    assert compute_kolmogorov_distance(x[:1].expand(100, 2), 4) > 0.45
