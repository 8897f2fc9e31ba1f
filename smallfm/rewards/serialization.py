"""The reward types that a model directory can hold, by their type tag in config.json."""

from types import NoneType
from typing import Any, NamedTuple

from smallfm.data.dataset import Dataset
from smallfm.rewards.base import Reward, SerializableReward
from smallfm.rewards.bumps import Bumps
from smallfm.rewards.callable import CallableReward
from smallfm.rewards.pixels import PixelReward, PixelRule
from smallfm.rewards.table import TableReward, tabulate_with_error_check
from smallfm.rewards.unsaved import RewardSignature, UnsavedReward


class RewardType(NamedTuple):
    """`config_class` is the schema of what `reward_class.save` returns."""

    reward_class: type[SerializableReward]
    config_class: type


REWARD_TYPES = {
    "bumps": RewardType(Bumps, Bumps),
    "table": RewardType(TableReward, NoneType),
    "pixels": RewardType(PixelReward, PixelRule),
    "unsaved": RewardType(UnsavedReward, RewardSignature),
}


def get_type_tag(reward: SerializableReward) -> str:
    return next(
        tag for tag, entry in REWARD_TYPES.items() if isinstance(reward, entry.reward_class)
    )


def infer_type_tag(config: Any) -> str:
    """The type of the JSON `config`, for directories that were saved without a tag."""
    if not isinstance(config, dict):
        return "table"
    if "rule" in config:
        return "pixels"
    return "unsaved" if "bounds" in config else "bumps"


def to_serializable(reward: Reward, data: Dataset) -> SerializableReward:
    """`reward` if it can be saved. A function becomes a table in 2-D, and otherwise a signature."""
    if isinstance(reward, SerializableReward):
        return reward
    if data.space.supports_grid:
        return tabulate_with_error_check(reward, data.units, data)
    return UnsavedReward.from_callable(CallableReward(reward, data))
