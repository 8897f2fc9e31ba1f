"""Integration under a zero-order hold: the control is computed once a step, and held.

Training-free guidance is defined that way in its papers. A held control is a feasible policy, so
its J is exact at any step count, and neither stiffness nor randomness can prevent convergence.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from smallfm.core.cancellation import raise_if_cancelled
from smallfm.core.types import Field
from smallfm.flow.ode import State, create_time_grid

LOCAL_TOLERANCE = 1e-3  # on the mean local error of one step, in model coordinates
MAX_BISECTIONS = 5


@dataclass(frozen=True)
class HeldControlSolver:
    """ẋ = flow + correction + u, with the continuous fields integrated by the midpoint rule.

    `correction` is charged along with u: the energy is ∫|correction + u|² dt.
    """

    steps: int
    correction: Field | None = None

    @property
    def times(self) -> list[float]:
        return create_time_grid(self.steps)

    def iterate_states(self, flow: Field, x: Tensor, control: Field | None) -> Iterator[State]:
        state = State(0.0, x, torch.zeros_like(x[:, 0]))
        drift, _ = self._evaluate_fields(flow, x, 0.0)
        yield state
        for start, end in pairwise(self.times):
            raise_if_cancelled()
            u = torch.zeros_like(x) if control is None else control(state.x, start)
            state, drift = self._advance(flow, state, drift, u, end, MAX_BISECTIONS)
            yield state

    def _evaluate_fields(self, flow: Field, x: Tensor, t: float) -> tuple[Tensor, Tensor | float]:
        if self.correction is None:
            return flow(x, t), 0.0
        correction = self.correction(x, t)
        return flow(x, t) + correction, correction

    def _advance(
        self, flow: Field, state: State, drift: Tensor, u: Tensor, end: float, bisections: int
    ) -> tuple[State, Tensor]:
        """The state at `end`, and the drift there. A stiff flow gets shorter steps."""
        dt, middle = end - state.t, (state.t + end) / 2
        midpoint = state.x + dt / 2 * (drift + u)
        middle_drift, correction = self._evaluate_fields(flow, midpoint, middle)
        x = state.x + dt * (middle_drift + u)
        # A user's flow may be singular at t = 1.
        end_drift = middle_drift if end == 1 else self._evaluate_fields(flow, x, end)[0]
        # The difference between Simpson's rule and the midpoint rule.
        error = dt / 6 * (drift - 2 * middle_drift + end_drift).norm(dim=1).mean()
        if bisections and error > LOCAL_TOLERANCE:
            state, drift = self._advance(flow, state, drift, u, middle, bisections - 1)
            return self._advance(flow, state, drift, u, end, bisections - 1)
        return State(end, x, state.energy + dt * (correction + u).square().sum(dim=1)), end_drift
