"""The control protocol."""

from abc import ABC, abstractmethod
from typing import Self

from torch import Tensor

from smallfm.core.errors import SmallFMError
from smallfm.core.types import Time
from smallfm.networks.value import ValueNetwork
from smallfm.rewards.base import Reward


class Control(ABC):
    """u(x, t, label, λ) in model coordinates. A subclass overrides the capabilities it has."""

    @abstractmethod
    def __call__(self, x: Tensor, t: Time, label: int | None, lam: float) -> Tensor:
        """u at x (n, d) and t (a float or (n,)), as (n, d)."""

    @property
    def network(self) -> ValueNetwork | None:
        """The value network that computes it. Such a control is smooth, and can be saved."""
        return None

    @property
    def lam_range(self) -> tuple[float, float] | None:
        """The λ that it supports, or None for any."""
        return None

    @property
    def has_value(self) -> bool:
        """Whether `compute_value` works at every λ that it supports."""
        return False

    @property
    def held_steps(self) -> int | None:
        """The number of steps of a control that is computed once a step, and held."""
        return None

    @property
    def is_rescaled(self) -> bool:
        """Whether it was computed for one λ, and is divided by others."""
        return False

    @property
    def is_user_defined(self) -> bool:
        """Whether it may draw random numbers, or let particles interact."""
        return False

    def compute_value(self, x: Tensor, t: Time, label: int | None, lam: float) -> Tensor:
        """The cost-to-go V, (n,)."""
        raise SmallFMError("This control is a plain function, so it has no value function V.")

    def validate(self, label: int | None) -> None:  # noqa: B027
        """Raise if an assumption of this control fails for `label`."""

    def replace_reward(self, reward: Reward) -> Self:
        """This control for the same reward function, held in another object."""
        return self

    def describe(self) -> str:
        return "a control that is not a network"
