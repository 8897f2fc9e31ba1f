"""The fields of one run, and the choice of solver for them."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import torch
from torch import Tensor

from smallfm.control.objective import compute_objective
from smallfm.control.stochastic import RandomNumbersDrawn, SeededControl
from smallfm.core.caching import open_run_cache
from smallfm.core.errors import SmallFMError
from smallfm.core.types import Field
from smallfm.core.validation import validate_float
from smallfm.flow.adaptive import MAX_REFINEMENT, NotConvergedError, Trajectory, integrate_adaptive
from smallfm.flow.held import HeldControlSolver
from smallfm.flow.ode import DEFAULT_STEPS, AdamsSolver, State
from smallfm.model.model import Model
from smallfm.model.steering import MAX_GUIDANCE, Steering
from smallfm.networks.base import Network
from smallfm.rewards.base import Reward

# A rescaled control is stiff, and chaotic at the smallest λ. Held for few steps it would chatter.
RESCALED_MAX_REFINEMENT = 16
RESCALED_HELD_STEPS = 768


@dataclass(frozen=True, eq=False)
class Dynamics:
    """ẋ = flow + correction + control, where the last two count as control energy.

    `correction` is a fine-tuned flow's difference from its reference flow. With `held_steps`, the
    control is computed that many times and held in between. `is_smooth` says that all fields are
    smallfm's own networks, and `is_rescaled` that the control was computed for another λ.
    """

    flow: Field
    reward: Reward
    lam: float = 0.0
    correction: Field | None = None
    control: Field | None = None
    held_steps: int | None = None
    is_smooth: bool = False
    is_rescaled: bool = False
    max_refinement: int = MAX_REFINEMENT

    @property
    def total_control(self) -> Field | None:
        correction, control = self.correction, self.control
        if correction is None or control is None:
            return correction or control
        return lambda x, t: correction(x, t) + control(x, t)

    @property
    def requires_full_batch(self) -> bool:
        """A user's control gets all particles in each call, since they may interact in it."""
        return isinstance(self.control, SeededControl)

    @open_run_cache()
    def integrate(self, x0: Tensor) -> Trajectory:
        """The states on the default time grid: of a held control, or of a converged ODE."""
        if self.held_steps:
            solver = HeldControlSolver(self.held_steps, self.correction)
            states = solver.iterate_states(self.flow, x0, self.control)
            stride = self.held_steps // DEFAULT_STEPS
            return self._stack_states(list(islice(states, None, None, stride)), self.held_steps)
        if isinstance(self.control, SeededControl):
            with suppress(RandomNumbersDrawn):
                if self.control.is_repeatable(x0):
                    checked = replace(self.control, must_be_deterministic=True)
                    return replace(self, control=checked)._integrate_adaptive(x0)
            return replace(self, held_steps=DEFAULT_STEPS).integrate(x0)
        if self.is_rescaled:
            with suppress(NotConvergedError):
                return replace(self, max_refinement=RESCALED_MAX_REFINEMENT)._integrate_adaptive(x0)
            return replace(self, held_steps=RESCALED_HELD_STEPS).integrate(x0)
        return self._integrate_adaptive(x0)

    @open_run_cache()
    def integrate_in_steps(self, x0: Tensor, steps: int, state_count: int) -> Trajectory:
        """The last `state_count` states of a run that evaluates its control `steps` times."""
        control = self.control
        if isinstance(control, SeededControl):
            control = replace(control, steps=steps, must_be_deterministic=not self.held_steps)
        if self.held_steps:
            states = HeldControlSolver(steps, self.correction).iterate_states(
                self.flow, x0, control
            )
        else:
            total_control = replace(self, control=control).total_control
            states = AdamsSolver(steps).iterate_states(self.flow, x0, total_control)
        try:
            return self._stack_states(list(deque(states, maxlen=state_count)), steps)
        except RandomNumbersDrawn:
            return replace(self, held_steps=steps).integrate_in_steps(x0, steps, state_count)

    def _stack_states(self, states: list[State], steps: int) -> Trajectory:
        if not states[-1].x.isfinite().all():
            raise SmallFMError(
                f"Integration produced non-finite values with steps={steps}. Increase steps, weaken"
                " the control, or check that the reward and its gradient are finite everywhere."
            )
        path = torch.stack([state.x for state in states])
        return Trajectory(path, states[-1].energy, steps if self.held_steps else None)

    def _integrate_adaptive(self, x0: Tensor) -> Trajectory:
        return integrate_adaptive(
            self.flow,
            self.total_control,
            x0,
            self._compute_relative_objective,
            self.is_smooth,
            self.requires_full_batch,
            self.max_refinement,
        )

    def _compute_relative_objective(self, x: Tensor, energy: Tensor) -> Tensor:
        reward = self.reward
        if not reward.is_available:
            values = 0 * energy
        elif reward.is_user_defined:
            # The reward's own noise, or its NaN, is no error of the integration.
            values = SeededControl(lambda y, _: reward(y), seed=0)(x, 0.0).nan_to_num(0, 0, 0)
        else:
            values = reward(x)
        return compute_objective(values, energy, self.lam) / reward.span


def create_uncontrolled_dynamics(model: Model, steering: Steering) -> Dynamics:
    """The flow that `steering` selects, with classifier-free guidance.

    Ho and Salimans, 2022: https://arxiv.org/abs/2207.12598
    """
    label, flow = model.data.resolve_label(steering.label), model.get_flow(steering.stage)
    guidance = validate_float("guidance", steering.guidance, 0, MAX_GUIDANCE)
    if steering.stage == "base" and label is not None:
        raise SmallFMError("The base flow has no classes. Give no label, or another stage.")

    def evaluate_flow(x: Tensor, t: float) -> Tensor:
        if guidance == 1 or label is None:
            return flow(x, t, label)
        return flow(x, t, None).lerp(flow(x, t, label), guidance)

    return Dynamics(evaluate_flow, model.reward, is_smooth=isinstance(flow, Network))
