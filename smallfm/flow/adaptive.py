"""Error control by step doubling: a run that has converged, or an error.

Under a stiff field, such as a control divided by a small λ, fixed steps overshoot, and the
overshoot would count as control energy.
"""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from smallfm.core.errors import SmallFMError
from smallfm.core.types import Field
from smallfm.flow.ode import DEFAULT_STEPS, iterate_ode_states

ACCURACY = 0.01
TOLERANCE = 0.004  # between two resolutions, which leaves room for the finer one's own error
# Runs that differ by more are outside the asymptotic regime, and their gap understates the error.
MAX_ASYMPTOTIC_GAP = 0.1
MAX_REFINEMENT = 128
# A smooth field that oscillates less than this, in position and in J, needs no second run.
MAX_POSITION_OSCILLATION = 0.055
MAX_OBJECTIVE_OSCILLATION = 0.01
# A sample near a separatrix can reach the wrong mode without oscillating. In a smaller batch one
# such error dominates the mean, so the step-doubling check always runs.
MIN_BATCH_SIZE_TO_SKIP_CHECK = 64

type Objective = Callable[[Tensor, Tensor], Tensor]
"""J (n,) from end points and energies, in units of the reward's span."""


class NotConvergedError(SmallFMError):
    """The field is too stiff to integrate within the step limit."""


class Trajectory(NamedTuple):
    """Positions (k + 1, n, d) at `create_time_grid(k)`, and each particle's energy (n,).

    `held_steps` is the number of steps over which the control was held, or None for an ODE.
    """

    path: Tensor
    energy: Tensor
    held_steps: int | None = None


def integrate_adaptive(
    flow: Field,
    control: Field | None,
    x0: Tensor,
    objective: Objective,
    is_smooth: bool = False,
    requires_full_batch: bool = False,
    max_refinement: int = MAX_REFINEMENT,
) -> Trajectory:
    """States on the default time grid, whose mean error in end point and J is within ACCURACY.

    Particles whose last two runs disagree are integrated again with twice the steps, or all of
    them are if the control `requires_full_batch`. For a field that `is_smooth`, as a network is,
    a first run that does not oscillate is enough.
    """
    (path, energy, _), oscillation = _integrate_refined(flow, control, x0, 1)
    can_skip_check = is_smooth and len(x0) >= MIN_BATCH_SIZE_TO_SKIP_CHECK
    if can_skip_check and _is_oscillation_small(path[-1], oscillation, objective):
        return Trajectory(path, energy)
    error, active, refinement = torch.zeros_like(energy), torch.arange(len(x0), device=x0.device), 1
    while (refinement := 2 * refinement) <= max_refinement:
        finer, oscillation = _integrate_refined(flow, control, x0[active], refinement)
        end, finer_end = path[-1, active], finer.path[-1]
        gaps = (
            (finer_end - end).norm(dim=1),
            (objective(finer_end, finer.energy) - objective(end, energy[active])).abs().to(energy),
            _compute_oscillation_cost(finer_end, oscillation, objective).to(energy),
        )
        gap = torch.stack(gaps).amax(dim=0).nan_to_num(torch.inf)
        error[active] = gap.where(gap < MAX_ASYMPTOTIC_GAP, 4 * gap)
        has_converged = error.mean() <= TOLERANCE
        if not has_converged or refinement > 2:
            path[:, active], energy[active] = finer.path, finer.energy
        if has_converged:
            return Trajectory(path, energy)
        if not requires_full_batch:
            active = active[error[active] > TOLERANCE / 4]
    raise NotConvergedError(
        f"The run has not converged: after {DEFAULT_STEPS * max_refinement:,} steps the mean error"
        f" is above {ACCURACY}. Use a larger lam, a smaller guidance or a smoother control."
    )


def _integrate_refined(
    flow: Field, control: Field | None, x0: Tensor, refinement: int
) -> tuple[Trajectory, Tensor]:
    """A run of `refinement` times the default steps, and its oscillation.

    That is the distance, (n, d + 1), that each coordinate and the energy travelled back and forth.
    """
    states = iterate_ode_states(flow, x0, control, DEFAULT_STEPS * refinement)
    rows = (torch.cat([x, energy[:, None]], dim=1) for _, x, energy in states)
    block, grid_rows, oscillation = next(rows)[None], [], x0.new_zeros(())
    for start in range(0, DEFAULT_STEPS * refinement, DEFAULT_STEPS):
        block = torch.stack([block[-1], *islice(rows, DEFAULT_STEPS)])
        grid_rows.append(block[-start % refinement : -1 : refinement].clone())
        # A fourth difference amplifies a sawtooth sixteenfold, and nearly cancels a smooth path.
        oscillation = oscillation + block.diff(n=4, dim=0).abs().sum(dim=0) / 16
    result = torch.cat([*grid_rows, block[-1:]])
    return Trajectory(result[..., :-1].contiguous(), result[-1, :, -1]), oscillation


def _is_oscillation_small(end: Tensor, oscillation: Tensor, objective: Objective) -> bool:
    root_mean_square = oscillation[:, :-1].square().sum(dim=1).mean().sqrt()
    return bool(
        root_mean_square <= MAX_POSITION_OSCILLATION
        and _compute_oscillation_cost(end, oscillation, objective).mean()
        <= MAX_OBJECTIVE_OSCILLATION
    )


def _compute_oscillation_cost(end: Tensor, oscillation: Tensor, objective: Objective) -> Tensor:
    """The loss of J. A control can chatter around a peak equally at two resolutions."""
    energy = oscillation[:, :-1].square().sum(dim=1) + oscillation[:, -1]
    return objective(end, 0 * energy) - objective(end, energy)
