"""Optimization of each particle's own open-loop controls, by batched L-BFGS."""

from collections.abc import Sequence

import torch
from torch import Tensor

from smallfm.control.objective import compute_objective
from smallfm.core.types import Field, RewardFunction
from smallfm.flow.ode import compute_step_weights, create_time_grid, integrate_ode

MAX_ITERATIONS = 40
HISTORY_SIZE = 12
INITIAL_TRUST_RADIUS = 0.02
# A particle stops once its predicted gain is below this fraction of the deviation of J.
RELATIVE_TOLERANCE = 1e-5


@torch.no_grad()
def record_controls(flow: Field, x0: Tensor, control: Field, steps: int) -> Tensor:
    """The control of each particle at each step, (steps, n, d)."""
    controls: list[Tensor] = []

    def evaluate_and_record(x: Tensor, t: float) -> Tensor:
        controls.append(control(x, t))
        return controls[-1]

    integrate_ode(flow, x0, evaluate_and_record, steps)
    return torch.stack(controls)


def replay_controls(
    flow: Field, reward: RewardFunction, x0: Tensor, controls: Tensor, lam: Tensor
) -> Tensor:
    """J (n,) of particles x0 (n, d) under `controls` (steps, n, d), each with its own λ."""
    by_time = dict(zip(create_time_grid(len(controls)), controls.unbind(), strict=False))
    end = integrate_ode(flow, x0, lambda _, t: by_time[t], len(controls))
    return compute_objective(reward(end.x), end.energy, lam)


def refine_controls(
    flow: Field,
    reward: RewardFunction,
    x0: Tensor,
    controls: Tensor,
    lam: Tensor,
    iteration_count: int = MAX_ITERATIONS,
) -> Tensor:
    """The best J (n,) that L-BFGS finds from `controls`.

    A particle accepts only steps that raise its J, so the result was really reached. The reward is
    far stiffer than the energy, but only in the d directions that move the end point. Gradient
    ascent stalls on that, and L-BFGS soon learns it.
    """
    # In the coordinates z the energy is a plain sum of squares, whose curvature is λ.
    durations = _sum_step_weights(compute_step_weights(len(controls)))
    scales = x0.new_tensor(durations).sqrt()[:, None, None]
    z = (scales * controls).transpose(0, 1).flatten(1)

    def evaluate_with_gradient(active: Tensor, trial: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            trial = trial.detach().requires_grad_()
            trial_controls = trial.unflatten(1, (len(scales), -1)).transpose(0, 1) / scales
            j = replay_controls(flow, reward, x0[active], trial_controls, lam[active])
            return j.detach(), torch.autograd.grad(j.sum(), trial)[0].nan_to_num(0, 0, 0)

    active = torch.arange(len(x0), device=x0.device)
    radius = torch.full_like(lam, INITIAL_TRUST_RADIUS)
    best_j, gradient = evaluate_with_gradient(active, z)
    history = z.new_zeros(len(z), 0, 2, z.shape[1])
    for _ in range(iteration_count):
        direction = _compute_lbfgs_direction(gradient, history, lam[active])
        step = direction * (radius[:, None] / direction.norm(dim=1, keepdim=True)).clamp(max=1)
        is_active = (step * gradient).sum(dim=1) > RELATIVE_TOLERANCE * best_j.std(correction=0)
        if not is_active.any():
            break
        active, z, gradient, step, radius, history = (
            part[is_active] for part in (active, z, gradient, step, radius, history)
        )
        j, new_gradient = evaluate_with_gradient(active, z + step)
        is_better = j > best_j[active]
        # A rejected step still measures the curvature.
        newest_pair = torch.stack([step, gradient - new_gradient], dim=1)[:, None]
        history = torch.cat([history[:, 1 - HISTORY_SIZE :], newest_pair], dim=1)
        radius = torch.where(is_better, 2.5, 0.4) * step.norm(dim=1)
        z = torch.where(is_better[:, None], z + step, z)
        gradient = torch.where(is_better[:, None], new_gradient, gradient)
        best_j[active[is_better]] = j[is_better]
    return best_j


def _compute_lbfgs_direction(gradient: Tensor, history: Tensor, lam: Tensor) -> Tensor:
    """The two-loop recursion, for each particle. It skips pairs of the wrong curvature."""
    steps, changes = history.unbind(2)
    curvatures = (steps * changes).sum(dim=2, keepdim=True)
    weights = torch.where(curvatures > 1e-12, 1 / curvatures, 0)
    pairs = list(zip(steps.unbind(1), changes.unbind(1), weights.unbind(1), strict=True))
    coefficients = []
    for step, change, weight in reversed(pairs):
        coefficients.append(weight * (step * gradient).sum(dim=1, keepdim=True))
        gradient = gradient - coefficients[-1] * change
    direction = gradient / lam[:, None]
    for (step, change, weight), coefficient in zip(pairs, reversed(coefficients), strict=True):
        projection = weight * (change * direction).sum(dim=1, keepdim=True)
        direction = direction + step * (coefficient - projection)
    return direction


def _sum_step_weights(weights: Sequence[Sequence[float]]) -> list[float]:
    """The total weight that the solver gives to the velocity of each step."""
    totals = [0.0] * len(weights)
    for step, row in enumerate(weights):
        for age, weight in enumerate(row):
            totals[step - age] += weight
    return totals
