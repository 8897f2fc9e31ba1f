"""Trajectory optimization."""

import torch
from torch.testing import assert_close

from smallfm.control.trajectories import TrajectoryOptimizer
from smallfm.flow.noise import sample_normal


def test_the_optimizer_reaches_a_narrow_maximum_across_a_zero_gradient_region():
    def compute_reward(x):
        return (-(x - 0.5).square().sum(dim=1) / 0.02).exp()

    optimizer = TrajectoryOptimizer(lambda x, t: 0 * x, compute_reward, 14)
    x0, lams = sample_normal(1_500, 3, 0), torch.full((1_500,), 0.2)
    *_, (trajectories, lam) = optimizer.iterate_generations(x0, lams)
    # With v = 0, an optimal particle moves straight to the maximum or does not move.
    optimal = (1 - lam / 2 * (trajectories.x[:, 0] - 0.5).square().sum(dim=1)).clamp(min=0)
    assert_close(trajectories.compute_objective(lam).mean(), optimal.mean(), rtol=0.02, atol=0)
