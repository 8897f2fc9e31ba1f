"""A visitor's reward: Gaussian bumps, plus a Bradley–Terry fit to pairwise preferences."""

from dataclasses import dataclass
from typing import Any

import torch

from smallfm.demo.validation import CoordinateRows, validate_coordinates
from smallfm.rewards.bumps import Bumps
from smallfm.rewards.default import create_unit_bumps
from smallfm.rewards.preferences import fit_bradley_terry
from smallfm.rewards.table import TableReward, tabulate_reward

MAX_BUMPS = 24
MAX_CHOICES = 200
PREFERENCE_KERNEL_WIDTHS = (0.3, 0.5)  # a few comparisons resolve only broad regions


@dataclass(frozen=True)
class RewardSpec:
    """Bump centres (x, y) and choices (winner's x, y, loser's x, y), in model coordinates."""

    bumps: CoordinateRows
    choices: CoordinateRows

    @classmethod
    def from_request(cls, request: dict[str, Any]) -> RewardSpec:
        return cls(
            validate_coordinates("bumps", request.get("bumps"), 2, MAX_BUMPS),
            validate_coordinates("choices", request.get("choices"), 4, MAX_CHOICES),
        )

    def create_reward(self) -> Bumps | TableReward:
        """Return the sum of both terms, scaled down if its maximum exceeds 1."""
        bumps = create_unit_bumps(list(map(list, self.bumps)))
        if not self.choices:
            return bumps
        winners, losers = torch.tensor(self.choices).split(2, dim=1)
        preferences = fit_bradley_terry(winners, losers, PREFERENCE_KERNEL_WIDTHS)
        values = preferences.values + tabulate_reward(bumps).values
        return TableReward(values / values.max().clamp(min=1))
