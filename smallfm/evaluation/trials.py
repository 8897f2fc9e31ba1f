"""Controlled runs of one model, measured for each particle."""

import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from smallfm.control.objective import compute_objective
from smallfm.data.neighbours import can_find_off_class, find_off_class
from smallfm.evaluation.counting import count_evaluations
from smallfm.flow.adaptive import NotConvergedError, Trajectory
from smallfm.model.dynamics import Dynamics, create_dynamics, simulate
from smallfm.model.model import Model
from smallfm.model.steering import Steering

# A smaller gain cannot be told from the error of the ODE solver, or from rounding.
RESOLUTION_PER_SPAN = 1e-3
RESOLUTION_PER_MAGNITUDE = 1e-6


@dataclass(frozen=True)
class Trial:
    """One run. `metrics` has a value (n,) for each particle. All names are those of `Row`."""

    label: str | None
    lam: float
    converged: bool
    resolution: float
    evaluations: float
    held_steps: int | None
    metrics: dict[str, Tensor]

    def compute_means(self) -> dict[str, Any]:
        """Each metric's mean over the particles. `on_class` is None if it was not measured."""
        return {"on_class": None} | {name: float(x.mean()) for name, x in self.metrics.items()}


def run_trials(
    model: Model, label: int | None, lams: list[float], particle_count: int, seed: int
) -> list[Trial]:
    """One trial for each λ, all from the same noise. Their metrics lack `best_j`."""
    x0 = model.sample_noise(particle_count, seed)
    uncontrolled_x1 = simulate(model, Steering(label), x0).path[-1]
    reward_before = model.reward(uncontrolled_x1)
    magnitude = abs(float(reward_before.mean()))
    resolution = RESOLUTION_PER_SPAN * model.reward.span + RESOLUTION_PER_MAGNITUDE * magnitude
    class_name = None if label is None else model.data.classes[label]

    def run_trial(lam: float) -> Trial:
        dynamics = create_dynamics(model, Steering(label, lam), seed)
        with count_evaluations() as counter:
            run = try_integrate(dynamics, x0)
        x1, energy = (run.path[-1], run.energy) if run else (x0, math.nan * reward_before)
        zero_or_nan = 0 * energy  # makes every metric NaN if the run did not converge
        reward_after = model.reward(x1) + zero_or_nan
        metrics = {
            "reward_before": reward_before,
            "reward_after": reward_after,
            "energy": energy,
            "j": compute_objective(reward_after, energy, lam),
            "distance": (x1 - uncontrolled_x1).norm(dim=1) + zero_or_nan,
        }
        if run and can_find_off_class(model.data):
            metrics["on_class"] = 1 - find_off_class(model.data, x1, label).float()
        evaluations, held_steps = counter.total / particle_count, run.held_steps if run else None
        return Trial(class_name, lam, run is not None, resolution, evaluations, held_steps, metrics)

    return [run_trial(lam) for lam in lams]


def try_integrate(dynamics: Dynamics, x0: Tensor) -> Trajectory | None:
    """The trajectory from x0, or None if adaptive refinement does not converge."""
    try:
        return dynamics.integrate(x0)
    except NotConvergedError:
        return None
