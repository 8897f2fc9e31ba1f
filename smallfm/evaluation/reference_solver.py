"""The best known J: each particle's controls are optimized from several initializations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from smallfm.control import hjb
from smallfm.control.guidance import GuidanceControl
from smallfm.control.problem import AlignmentProblem
from smallfm.control.refinement import record_controls, refine_controls, replay_controls
from smallfm.core.tensors import compute_gradient
from smallfm.core.types import Field
from smallfm.flow.noise import sample_sobol_normal
from smallfm.flow.ode import DEFAULT_STEPS, integrate_ode

SOLVER_VERSION = 1  # Increment it when results change, which invalidates the stored references.
REFINEMENT_BATCH_SIZE = 2_048

# The end points of the straight-line initializations. Lengths are in units of √dim.
TARGET_CANDIDATE_COUNT = 512
TARGETS_PER_POOL = 8
MIN_TARGET_DISTANCE = 0.15
ASCENT_STEPS = 30
ASCENT_STEP_SIZE = 0.1
ASCENT_STEP_DECAY = 0.9
STRAIGHT_LINES_PER_PARTICLE = 2


@dataclass(frozen=True, eq=False)
class ReferenceSolver:
    """Optimizes from one label's noise x0 (n, d). The result for a λ is independent of the others.

    `lams` lists every λ that `solve` will get, so that they can share one HJB solve.
    """

    problem: AlignmentProblem
    label: int | None
    lams: list[float]
    x0: Tensor
    supports_grid: bool

    @cached_property
    def flow(self) -> Field:
        return self.problem.bind_flow(self.label)

    def solve(self, lam: float) -> Tensor:
        """Each particle's highest J, (n,), over all initializations."""
        initial = [controls for initialize in INITIALIZERS for controls in initialize(self, lam)]
        controls = torch.cat(initial, dim=1).nan_to_num(0, 0, 0)
        x0, reward = self.x0.repeat(len(initial), 1), self.problem.reward
        objectives = [
            refine_controls(
                self.flow, reward, x0[rows], controls[:, rows], x0.new_full(rows.shape, lam)
            )
            for rows in torch.arange(len(x0)).split(REFINEMENT_BATCH_SIZE)
        ]
        return torch.cat(objectives).view(len(initial), -1).nan_to_num(-torch.inf).amax(dim=0)

    @cached_property
    def grid_controls(self) -> Tensor:
        """The HJB solution's controls along its trajectories, (steps, len(lams), n, 2)."""
        flow, reward, grid = self.problem.flow, self.problem.reward, hjb.select_grid(self.label)
        solution = hjb.solve_hjb(flow, reward, self.label, self.lams, grid)
        x0 = self.x0.repeat(len(self.lams), 1)
        controls = record_controls(self.flow, x0, solution.compute_stacked_control, DEFAULT_STEPS)
        return controls.unflatten(1, (len(self.lams), -1))

    @cached_property
    def straight_line_controls(self) -> Tensor:
        """The controls (targets, steps, n, d) that move every particle straight to each target."""

        def record_straight_line(target: Tensor) -> Tensor:
            return record_controls(
                self.flow, self.x0, lambda x, t: target - self.x0 - self.flow(x, t), DEFAULT_STEPS
            )

        return torch.stack([record_straight_line(target) for target in self._find_targets()])

    def _find_targets(self) -> list[Tensor]:
        """Well-separated points of high reward, among the flow's samples and the local maxima."""
        reward, dim = self.problem.reward, self.problem.dim
        x0 = self.problem.noise_scale * sample_sobol_normal(TARGET_CANDIDATE_COUNT, dim)
        samples, half_count = integrate_ode(self.flow, x0).x, TARGET_CANDIDATE_COUNT // 2
        maxima = torch.cat([samples[:half_count], sample_sobol_normal(half_count, dim) / 2])
        for step in range(ASCENT_STEPS):
            direction = F.normalize(compute_gradient(reward, maxima).nan_to_num())
            proposal = maxima + ASCENT_STEP_SIZE * dim**0.5 * ASCENT_STEP_DECAY**step * direction
            maxima = proposal.where((reward(proposal) > reward(maxima))[:, None], maxima)
        targets = []
        for pool in (samples, maxima):
            for _ in range(TARGETS_PER_POOL):
                if len(pool):
                    targets.append(pool[reward(pool).argmax()])
                    pool = pool[(pool - targets[-1]).norm(dim=1) > MIN_TARGET_DISTANCE * dim**0.5]
        return targets


def _initialize_with_zeros(solver: ReferenceSolver, lam: float) -> Iterator[Tensor]:
    yield solver.x0.new_zeros(DEFAULT_STEPS, *solver.x0.shape)


def _initialize_with_feedback_control(solver: ReferenceSolver, lam: float) -> Iterator[Tensor]:
    """The HJB solution where a grid is feasible, and otherwise DPS."""
    if solver.supports_grid:
        yield solver.grid_controls[:, solver.lams.index(lam)]
    else:
        dps = GuidanceControl("denoised", solver.problem)
        yield record_controls(
            solver.flow, solver.x0, lambda x, t: dps(x, t, solver.label, lam), DEFAULT_STEPS
        )


def _initialize_with_straight_lines(solver: ReferenceSolver, lam: float) -> Iterator[Tensor]:
    """For each particle, the straight lines whose J is highest before refinement."""
    lines, reward = solver.straight_line_controls, solver.problem.reward
    objectives = [
        replay_controls(solver.flow, reward, solver.x0, line, torch.tensor(lam)) for line in lines
    ]
    ranking = torch.stack(objectives).nan_to_num(-torch.inf).argsort(dim=0, descending=True)
    for line_indices in ranking[:STRAIGHT_LINES_PER_PARTICLE]:
        yield lines[line_indices, :, torch.arange(len(line_indices))].transpose(0, 1)


INITIALIZERS: tuple[Callable[[ReferenceSolver, float], Iterator[Tensor]], ...] = (
    _initialize_with_zeros,
    _initialize_with_feedback_control,
    _initialize_with_straight_lines,
)
"""Each yields initial controls (steps, n, d) for one λ."""
