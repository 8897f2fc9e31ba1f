"""The reward of a training run, from its `reward` argument or else from the model."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from torch import Tensor

from smallfm.control.adapters import UserReward
from smallfm.control.gradients import require_gradients
from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.progress import console
from smallfm.data.dataset import Dataset
from smallfm.model.model import Model
from smallfm.rewards.base import Reward
from smallfm.rewards.bumps import Bumps
from smallfm.rewards.callable import CallableReward
from smallfm.rewards.default import create_default_reward
from smallfm.rewards.files import read_reward
from smallfm.rewards.pixels import PixelReward
from smallfm.rewards.table import tabulate_with_error_check
from smallfm.rewards.unsaved import UnsavedReward

RewardSource = str | Path | Callable[[Tensor], Any] | Literal[False] | None

UNSET_REWARD = Bumps(())
"""The reward of a new model. It is compared by identity: a model may be saved with no bumps."""

PROBE_ROWS_PER_CLASS = 64


def select_reward(model: Model, source: RewardSource, trains_value: bool) -> Model:
    """`model` with the reward of `source`. With `trains_value`, it must admit a control."""
    reward = _create_reward(source, model.reward, model.data)
    if trains_value and not reward.is_available:
        raise SmallFMError(
            "The reward was a function, and was not saved. Give it again, in Python."
        )
    if trains_value and isinstance(reward, UnsavedReward):
        probe_points = model.data.subsample(PROBE_ROWS_PER_CLASS).points
        require_gradients("Training beyond 2-D", None, reward, probe_points)
    if reward.is_flat and (trains_value or source):
        raise SmallFMError("The reward is the same all over the view, so no control can raise it.")
    return replace(model, reward=reward)


def _create_reward(source: RewardSource, current: Reward, data: Dataset) -> Reward:
    if source is None and current is not UNSET_REWARD:
        return current
    if source is False:
        return Bumps(())
    if callable(source):
        return _wrap_function(source, current, data)
    if data.space.has_images:
        reward = PixelReward.from_name(str(source or "brightness"), data)
        console.print(f"The reward is {reward.name}.")
        return reward
    if source is None:
        return _create_default_bumps(data)
    if not data.space.supports_grid:
        raise SmallFMError(
            f"A reward from a file is 2-D, but reward={format_value(Path(source).name)} was given"
            f" for {data.dim}-D data. Give a function, in Python, or no reward."
        )
    return read_reward(Path(source), data.units)


def _wrap_function(function: Callable[[Tensor], Any], current: Reward, data: Dataset) -> Reward:
    """A table where the space has a grid. Otherwise the function, which is not saved."""
    adapter = UserReward(function, data)
    if data.space.supports_grid:
        return tabulate_with_error_check(adapter, data.units, data)
    reward = CallableReward(adapter, data)
    if isinstance(current, UnsavedReward):
        with suppress(SmallFMError):  # the same function keeps its stored signature
            return current.attach_function(reward, data.dim)
    return UnsavedReward.from_callable(reward)


def _create_default_bumps(data: Dataset) -> Bumps:
    if data.distribution:
        return Bumps(data.distribution.bumps, saturated=True)
    reward = create_default_reward(data)
    centres = data.units.to_data(data.points.new_tensor(reward.bumps)[:, : data.dim]).tolist()
    positions = ", ".join(f"({', '.join(f'{x:.4g}' for x in centre)})" for centre in centres)
    console.print(f"No reward was given, so the reward is bumps on the data, at {positions}.")
    return reward
