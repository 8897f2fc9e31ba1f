"""The two kinds of baseline: samplers of the given flow, and trainers of a new velocity."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Generator, Tensor

from smallfm.control.problem import AlignmentProblem
from smallfm.core.errors import SmallFMError
from smallfm.core.types import Field
from smallfm.flow.ode import integrate_in_chunks

from ..randomness import draw_normal


class Samples(NamedTuple):
    """Points (n, d), and their weights (n,), or None if those are uniform."""

    points: Tensor
    weights: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Baseline[Config]:
    """A method that targets p · exp(r/α) / Z, where p is the flow's distribution for `label`.

    The problem's noise must be N(0, I): see `AlignmentProblem.normalize_noise`. Every config has a
    field `strength`. `has_independent_coupling` is the result of testing the flow, which a caller
    may skip for a method without `depends_on_coupling`.
    """

    config_type: ClassVar[type[Any]]
    min_strength: ClassVar[float] = 0
    depends_on_coupling: ClassVar[bool] = True

    problem: AlignmentProblem
    label: int | None
    alpha: float
    config: Config
    has_independent_coupling: bool = True

    @cached_property
    def flow(self) -> Field:
        return self.problem.bind_flow(self.label)

    def compute_reward(self, x: Tensor) -> Tensor:
        """r at points (n, d), as (n,). Raises if any is not finite."""
        rewards = self.problem.reward(x)
        if count := int((~rewards.isfinite()).sum()):
            raise SmallFMError(
                f"The reward is NaN or infinite at {count:,} of {len(x):,} points that this"
                " baseline evaluates."
            )
        return rewards.to(x)


class SamplingBaseline[Config](Baseline[Config], ABC):
    """A baseline that samples with no training."""

    @abstractmethod
    def sample(self, sample_count: int, generator: Generator) -> Samples: ...


class TuningBaseline[Config](Baseline[Config], ABC):
    """A baseline that produces a velocity, whose ODE is then sampled."""

    min_strength = 1e-6  # The temperature is α / strength.

    @abstractmethod
    def tune_velocity(self, generator: Generator) -> Field: ...


def sample_ode(velocity: Field, sample_count: int, dim: int, generator: Generator) -> Tensor:
    """The end points (sample_count, dim) of the ODE from N(0, I)."""
    x0 = draw_normal(generator, sample_count, dim).to(torch.get_default_dtype())
    return integrate_in_chunks(velocity, x0)
