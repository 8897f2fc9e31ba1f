"""Checks of whether a reward's parameters reveal individual training rows."""

import torch

from smallfm.data.dataset import Dataset
from smallfm.rewards.base import Reward
from smallfm.rewards.bumps import Bumps
from smallfm.rewards.default import (
    BUMP_WIDTH,
    compute_bump_candidates,
    create_fixed_bump,
    find_small_classes,
    is_near_candidate,
    snap_to_cell_centres,
)
from smallfm.rewards.pixels import PixelReward

LATENT_TOLERANCE = 0.0051  # the latent of like:CLASS is rounded to two decimals
LEGACY_MIN_WIDTH = 0.1  # BUMP_WIDTH rounded, which only earlier versions wrote


def find_exposed_classes(reward: Reward, data: Dataset) -> list[int | None]:
    """The small classes whose mean latent or class bump is a parameter of `reward`."""
    if not len(data.points):
        return []
    if isinstance(reward, PixelReward) and reward.config.model:
        latent = torch.tensor(reward.config.model)
        return [
            label
            for label in find_small_classes(data)
            if (data.select_points(label).mean(dim=0) - latent).abs().max() <= LATENT_TOLERANCE
        ]
    if data.space.supports_grid or not isinstance(reward, Bumps):
        return []
    if reward == create_fixed_bump(data.dim):
        return []
    candidates = {
        label: compute_bump_candidates(data.select_points(label))
        for label in find_small_classes(data)
    }
    return [
        label
        for label, pair in candidates.items()
        if any(is_near_candidate(bump, pair) for bump in reward.bumps)
    ]


def may_expose_class(reward: Reward, data: Dataset) -> bool:
    """Whether a model without rows has a bump of the legacy width of a one-row class."""
    if data.space.supports_grid or len(data.points) or not isinstance(reward, Bumps):
        return False
    return any(bump[data.dim] == LEGACY_MIN_WIDTH for bump in reward.bumps)


def has_bump_on_row(reward: Reward, data: Dataset) -> bool:
    """Whether a 2-D bump of the default width is centred on a row, and not on the row's cell."""
    if not data.space.supports_grid or not isinstance(reward, Bumps):
        return False
    centres = torch.tensor([bump[:2] for bump in reward.bumps if bump[2] == BUMP_WIDTH]).view(-1, 2)
    unquantized = centres[(centres - snap_to_cell_centres(centres)).norm(dim=1) > 1e-4]
    return bool((unquantized[:, None] - data.points).norm(dim=2).lt(1e-3).any())
