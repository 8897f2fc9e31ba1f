import torch
from torch.testing import assert_close

from smallfm.control.refinement import refine_controls
from smallfm.flow.noise import sample_normal


def compute_zero_velocity(x, t, label=None):
    return 0 * x


def compute_quadratic_reward(x):
    return -x.square().sum(dim=1) / 2


def test_refinement_finds_the_analytic_optimum_from_zero_control():
    x0, lam = sample_normal(40, 8, 0), torch.logspace(-1.5, 1, 40)
    best = refine_controls(
        compute_zero_velocity, compute_quadratic_reward, x0, torch.zeros(24, 40, 8), lam
    )
    assert_close(best, compute_quadratic_reward(x0) * lam / (1 + lam), atol=1e-3, rtol=1e-3)
