"""The placeholder for a user's reward function. A model directory holds no code."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from smallfm.core.errors import SmallFMError
from smallfm.core.types import RewardFunction
from smallfm.data.dataset import Dataset
from smallfm.flow.noise import sample_sobol_normal
from smallfm.rewards.base import SerializableReward
from smallfm.rewards.callable import CallableReward

SIGNATURE_POINT_COUNT = 32
MISSING_REWARD_MESSAGE = (
    "This needs the reward, which was a function and so was not saved. Give it again in Python:"
    " Pipeline.from_pretrained(source, reward=function)."
)


@dataclass(frozen=True)
class RewardSignature:
    """A function's range, and its values at fixed points. The names are keys of config.json."""

    bounds: tuple[float, float]
    values: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class UnsavedReward(SerializableReward):
    """Saved as its `signature` alone, and callable only while a `function` is attached."""

    signature: RewardSignature
    function: RewardFunction | None = None

    @classmethod
    def from_callable(cls, reward: CallableReward) -> UnsavedReward:
        values = _evaluate_at_signature_points(reward, reward.data.dim)
        if not values.isfinite().all():
            raise SmallFMError("The reward is NaN or infinite near the data. It must be finite.")
        return cls(RewardSignature(reward.bounds, tuple(values.tolist())), reward)

    def attach_function(self, function: RewardFunction, dim: int) -> UnsavedReward:
        """A copy that calls `function`, which must match the signature."""
        actual = _evaluate_at_signature_points(function, dim)
        expected = torch.tensor(self.signature.values)
        if not torch.allclose(actual, expected, rtol=1e-4, atol=1e-3 * self.span):
            raise SmallFMError(
                "reward is not the reward that this model was trained for: it differs from the"
                f" saved values by up to {float((actual - expected).abs().max()):.3g}."
            )
        return UnsavedReward(self.signature, function)

    @property
    def is_available(self) -> bool:
        return self.function is not None

    @property
    def bounds(self) -> tuple[float, float]:
        return self.signature.bounds

    def __call__(self, x: Tensor) -> Tensor:
        if self.function is None:
            raise SmallFMError(MISSING_REWARD_MESSAGE)
        return self.function(x)

    def save(self, directory: Path) -> RewardSignature:
        return self.signature

    @classmethod
    def load(cls, config: RewardSignature, directory: Path, data: Dataset) -> UnsavedReward:
        return cls(config)

    def _get_fingerprint_values(self) -> Tensor:
        return torch.tensor(self.signature.values)


def _evaluate_at_signature_points(function: RewardFunction, dim: int) -> Tensor:
    return function(sample_sobol_normal(SIGNATURE_POINT_COUNT, dim).float() / 2).detach().float()
