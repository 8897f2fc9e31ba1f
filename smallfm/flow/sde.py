"""The SDE with a flow's marginals: dx = (v + σ²/2 · score) dt + σ dW.

Here σ² = noise_level² (1 − t) / t. That is infinite at t = 0, where Euler's method fails, so each
step is solved exactly with the predicted x₁ held fixed, as in DDIM.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from smallfm.core.cancellation import raise_if_cancelled
from smallfm.core.types import Field
from smallfm.flow.ode import create_time_grid
from smallfm.flow.paths import LINEAR_PATH

# At this level x₁ depends on x_t as it does along the interpolant.
MEMORYLESS_NOISE_LEVEL = math.sqrt(2)


class SDEStep(NamedTuple):
    """From time t, x becomes x_weight · x + x1_weight · x̂₁ + noise_std · ε, with ε ~ N(0, I)."""

    t: float
    dt: float
    x_weight: float
    x1_weight: float
    noise_std: float


class Transition(NamedTuple):
    """One step of particles x (n, d), with its noise ε."""

    step: SDEStep
    x: Tensor
    noise: Tensor
    next_x: Tensor


@dataclass(frozen=True)
class SDESolver:
    """With `second_order`, x̂₁ is extrapolated from the previous step, at no further evaluation."""

    steps: int
    noise_level: float = MEMORYLESS_NOISE_LEVEL
    second_order: bool = True

    @property
    def times(self) -> list[float]:
        return create_time_grid(self.steps)

    def iterate_transitions(
        self,
        flow: Field,
        x: Tensor,
        generator: Generator,
        resample: Callable[[float, Tensor], Tensor | None] | None = None,
    ) -> Iterator[Transition]:
        """The transitions from t = 0 to 1. The last adds no noise.

        From the second step on, `resample(t, x̂₁)` may return the indices of the particles to keep.
        """
        previous_x1, previous_dt = None, 0.0
        for start, end in pairwise(self.times):
            raise_if_cancelled()
            step = self._compute_step(start, end)
            x1 = target = LINEAR_PATH.predict_x1(x, flow(x, start), start)
            if previous_x1 is not None:
                if resample and (indices := resample(start, x1)) is not None:
                    x, x1, previous_x1 = x[indices], x1[indices], previous_x1[indices]
                extrapolation = step.dt / (2 * previous_dt) if self.second_order else 0.0
                target = x1 + extrapolation * (x1 - previous_x1)
            noise = torch.randn(x.shape, generator=generator, dtype=x.dtype, device=x.device)
            next_x = step.x_weight * x + step.x1_weight * target + step.noise_std * noise
            yield Transition(step, x, noise, next_x)
            x, previous_x1, previous_dt = next_x, x1, step.dt

    def _compute_step(self, start: float, end: float) -> SDEStep:
        # The correlation between the noise in x at `start` and at `end`.
        correlation = (start * (1 - end) / (end * (1 - start))) ** (self.noise_level**2 / 2)
        x_weight = correlation * (1 - end) / (1 - start)
        noise_std = (1 - end) * math.sqrt(1 - correlation**2)
        return SDEStep(start, end - start, x_weight, end - x_weight * start, noise_std)
