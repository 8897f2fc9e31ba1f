"""The solver protocol, and the default solver: a third-order Adams predictor–corrector."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from smallfm.core.cancellation import raise_if_cancelled
from smallfm.core.types import Field

DEFAULT_STEPS = 24
ORDER = 3
CHUNK_SIZE = 4_096  # particles whose activations fit the CPU's cache


class State(NamedTuple):
    """Particles x (n, d) at time t, and their control energy ∫|u|² dt (n,) so far."""

    t: float
    x: Tensor
    energy: Tensor


class ODESolver(Protocol):
    """A solver owns its time grid and its step."""

    @property
    def times(self) -> list[float]: ...

    def iterate_states(self, flow: Field, x: Tensor, control: Field | None) -> Iterator[State]:
        """The state of ẋ = flow + control at each of `times`."""


@dataclass(frozen=True)
class AdamsSolver:
    """It evaluates the fields once a step."""

    steps: int = DEFAULT_STEPS

    @property
    def times(self) -> list[float]:
        return create_time_grid(self.steps)

    def iterate_states(
        self, flow: Field, x: Tensor, control: Field | None = None
    ) -> Iterator[State]:
        times, energy = self.times, x.new_zeros(len(x))
        velocities: deque[Tensor] = deque(maxlen=ORDER)
        powers: deque[Tensor] = deque(maxlen=ORDER)
        yield State(0.0, x, energy)
        for step, weights in enumerate(compute_step_weights(self.steps)):
            raise_if_cancelled()
            velocity = flow(x, times[step])
            if control is not None:
                u = control(x, times[step])
                velocity = velocity + u
                powers.appendleft(u.square().sum(dim=1))
            velocities.appendleft(velocity)
            x = _add_weighted(x, velocities, weights)
            energy = _add_weighted(energy, powers, weights)
            yield State(times[step + 1], x, energy)


def create_time_grid(steps: int) -> list[float]:
    """t = 1 − (1 − s)² for steps + 1 uniform values of s, since the field sharpens near t = 1."""
    return [1 - (1 - step / steps) ** 2 for step in range(steps + 1)]


@lru_cache(maxsize=16)
def compute_step_weights(steps: int) -> list[list[float]]:
    """For each step, the weights of the latest velocities, newest first.

    A step is predicted from two velocities, and the next velocity corrects it to third order. That
    is more accurate than third-order Adams–Bashforth, and more stable under a stiff control.
    """
    times = np.array(create_time_grid(steps))

    def compute_quadrature(step: int, newest: int, count: int) -> np.ndarray:
        """Weights that integrate, over one step, the polynomial through `count` velocities."""
        weights, dt = np.zeros(steps), times[step + 1] - times[step]
        indices = np.arange(max(newest - count + 1, 0), newest + 1)
        powers = np.arange(len(indices))
        moments = ((times[indices] - times[step]) / dt) ** powers[:, None]
        weights[indices] = dt * np.linalg.solve(moments, 1 / (powers + 1))
        return weights

    rows = [compute_quadrature(0, 0, 1)[:1].tolist()]
    for step in range(1, steps):
        corrected = compute_quadrature(step - 1, step, ORDER)
        correction = corrected - compute_quadrature(step - 1, step - 1, ORDER - 1)
        weights = correction + compute_quadrature(step, step, ORDER - 1)
        rows.append(weights[step::-1][:ORDER].tolist())
    return rows


def iterate_ode_states(
    flow: Field, x: Tensor, control: Field | None = None, steps: int = DEFAULT_STEPS
) -> Iterator[State]:
    """The steps + 1 states of ẋ = flow + control, by the default solver."""
    return AdamsSolver(steps).iterate_states(flow, x, control)


def integrate_ode(
    flow: Field, x: Tensor, control: Field | None = None, steps: int = DEFAULT_STEPS
) -> State:
    """The state at t = 1."""
    return deque(iterate_ode_states(flow, x, control, steps), maxlen=1)[0]


def integrate_in_chunks(flow: Field, x0: Tensor, steps: int = DEFAULT_STEPS) -> Tensor:
    """The end points (n, d) of the uncontrolled flow."""
    return torch.cat([integrate_ode(flow, chunk, steps=steps).x for chunk in x0.split(CHUNK_SIZE)])


def compute_integration_matrix(steps: int) -> Tensor:
    """The default solver as a matrix, (steps + 1, steps), from velocities to displacements."""
    impulses = iter(torch.eye(steps))
    states = iterate_ode_states(
        lambda x, t: next(impulses)[None], torch.zeros(1, steps), steps=steps
    )
    return torch.cat([state.x for state in states])


def _add_weighted(total: Tensor, terms: deque[Tensor], weights: list[float]) -> Tensor:
    for term, weight in zip(terms, weights, strict=False):
        total = total.add(term, alpha=weight)
    return total
