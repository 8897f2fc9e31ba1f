"""A user's function as a reward."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from smallfm.core.types import RewardFunction
from smallfm.data.dataset import Dataset
from smallfm.flow.noise import sample_sobol_normal
from smallfm.rewards.base import Reward


@dataclass(frozen=True, eq=False)
class CallableReward(Reward):
    """Wraps `function`. Where no grid covers the space, it is probed on and around `data`."""

    is_user_defined = True

    function: RewardFunction
    data: Dataset

    def __call__(self, x: Tensor) -> Tensor:
        return self.function(x)

    def create_probe_points(self) -> Tensor:
        if self.data.space.supports_grid:
            return super().create_probe_points()
        noise = sample_sobol_normal(4_096, self.data.dim) / 2
        return torch.cat([self.data.subsample(1_000).points, noise])

    def reset_bounds(self) -> CallableReward:
        return replace(self)
