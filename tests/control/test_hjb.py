import pytest
import torch
from torch.testing import assert_close

from smallfm import GridWind
from smallfm.control import hjb
from smallfm.control.learned import rescale_control
from smallfm.data import spiral
from smallfm.flow import lattice
from smallfm.flow.noise import sample_normal
from smallfm.flow.ode import create_time_grid, integrate_ode
from smallfm.rewards.bumps import Bumps

WIDE_GRID = hjb.Grid(
    nodes=128, flow_nodes=16, steps=16, initial_half_width=3.0, final_half_width=3.0
)


def compute_zero_velocity(x, t, label=None):
    return 0 * x


def compute_quadratic_reward(x):
    return -x.square().sum(dim=1) / 2


@pytest.mark.parametrize("lam", [0.03, 1.0, 10.0])
def test_the_solver_meets_the_analytic_case(lam):
    x0, control = (
        sample_normal(200, 2, 0).clamp(-2, 2),
        GridWind(compute_zero_velocity, compute_quadratic_reward, WIDE_GRID),
    )
    end = integrate_ode(compute_zero_velocity, x0, lambda x, t: control(x, t, None, lam))
    assert_close(end.x, x0 * lam / (1 + lam), atol=0.01, rtol=0)
    assert_close(
        -control.compute_value(x0, 0.0, None, lam),
        compute_quadratic_reward(x0) * lam / (1 + lam),
        atol=2e-3,
        rtol=0,
    )


def test_the_rescaled_control_has_its_analytic_end_point():
    x0, control = (
        sample_normal(50, 2, 0).clamp(-2, 2),
        rescale_control(GridWind(compute_zero_velocity, compute_quadratic_reward, WIDE_GRID), 1.0),
    )
    end = integrate_ode(compute_zero_velocity, x0, lambda x, t: control(x, t, None, 0.5))
    assert_close(end.x, x0 * 2 ** (-1 / 0.5), atol=0.01, rtol=0)


@pytest.mark.parametrize("lam", [0.1, 1.0])
def test_the_solver_equals_a_brute_force_twin(lam):
    """Under a turning flow, the optimal control is a straight line in the turning frame."""
    reward = Bumps(spiral.BUMPS, saturated=True)
    turn = torch.tensor([[0.0, 1.0], [-1.0, 0.0]])
    solution = hjb.solve_hjb(
        lambda x, t, _: x @ turn, reward, None, [lam], hjb.Grid(160, 16, 32, 1.6, 1.6)
    )
    x, ends = sample_normal(150, 2, 0).clamp(-1, 1), lattice.create_nodes(301, 1.5)
    for t in (0.0, create_time_grid(32)[16]):
        drifted = x @ torch.matrix_exp((1 - t) * turn)
        costs = lam * torch.cdist(drifted, ends).square() / (2 * (1 - t)) - reward(ends)
        assert_close(solution.compute_value(x[None], t)[0], costs.amin(dim=1), atol=0.008, rtol=0)


def test_the_grid_control_takes_a_time_for_each_point():
    control, x, t = (
        GridWind(compute_zero_velocity, compute_quadratic_reward, WIDE_GRID),
        sample_normal(6, 2, 0),
        torch.tensor([0.9, 0, 0.5, 0.9, 1, 0.2]),
    )
    assert_close(control(x, t, None, 1.0), -x / (2 - t[:, None]), atol=0.01, rtol=0)
