"""The interface of a reward: its values, range and fingerprint."""

import hashlib
import math
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from torch import Tensor

from smallfm.data.dataset import Dataset
from smallfm.flow.lattice import create_nodes

TABLE_NODE_COUNT = 257
TABLE_HALF_WIDTH = 1.3


class Reward:
    """Maps x (n, d) in model coordinates to r(x) (n,). A subclass needs only `__call__`."""

    is_user_defined: ClassVar[bool] = False

    def __call__(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    @property
    def name(self) -> str:
        """The noun for this reward in a caption."""
        return "reward"

    @property
    def is_available(self) -> bool:
        """Whether the reward can be called."""
        return True

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The minimum and maximum finite reward at the probe points."""
        values = self(self.create_probe_points()).detach().float()
        low, high = values[values.isfinite()].aminmax()
        return float(low), float(high)

    @property
    def is_flat(self) -> bool:
        """Whether the reward is constant up to rounding, so that no control can increase it."""
        low, high = self.bounds
        return high - low <= 1e-6 * max(abs(low), abs(high), 1e-9)

    @cached_property
    def span(self) -> float:
        """The range of the reward, rounded up. It is the natural unit of λ and α."""
        return round_up_scale(1.0 if self.is_flat else self.bounds[1] - self.bounds[0])

    def create_probe_points(self) -> Tensor:
        """The points (m, d) at which `bounds` is measured."""
        return create_nodes(TABLE_NODE_COUNT, TABLE_HALF_WIDTH)

    def reset_bounds(self) -> Reward:
        """This reward, without cached `bounds` if its values can change between calls."""
        return self

    def compute_fingerprint(self) -> str:
        """The hash that a network's `trained_for` stores. It detects a mismatch of rewards."""
        values = self._get_fingerprint_values().detach().cpu().float()
        return hashlib.sha256(values.numpy().tobytes()).hexdigest()[:16]

    def get_content_hash(self) -> str | None:
        """A cache key that covers everything the reward depends on, or None if there is none."""
        return None

    def _get_fingerprint_values(self) -> Tensor:
        return self(self.create_probe_points())


class SerializableReward(Reward):
    """A reward that a model directory can hold. `serialization.REWARD_TYPES` lists each type."""

    def save(self, directory: Path) -> Any:
        """Write any files to the model's `directory`, and return the entry for its config."""
        raise NotImplementedError

    @classmethod
    def load(cls, config: Any, directory: Path, data: Dataset) -> Self | None:
        """The inverse of `save`. Returns None if `config` is incompatible with `data`."""
        raise NotImplementedError


def round_up_scale(value: float) -> float:
    """Round up to 1, 2 or 5 times a power of ten, with a tolerance of 5%."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 5, 10) if 1.05 * step * power >= value)
