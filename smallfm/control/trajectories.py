"""Trajectory optimization for many particles at once, in any dimension.

Gradient ascent on one trajectory stops at a local optimum. So particles come in generations, and
each is initialized from the best trajectory found so far, shifted to its own starting point.

The variable is the trajectory's velocity, from which u = ẋ − v(x, t). At large λ the optimal
trajectories follow the flow's separatrices, where ascent on u itself is badly conditioned.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import NamedTuple

import torch
from torch import Tensor

from smallfm.control.objective import compute_objective
from smallfm.core.types import Field, RewardFunction
from smallfm.flow.ode import compute_integration_matrix, create_time_grid, iterate_ode_states

STEPS = 16
GENERATION_SIZE = 384
MIN_TRUST_RADIUS = 0.02
CONTRACTION_OFFSET = 0.1  # the preconditioner's flow contracts at the rate 1 / (1 + offset − t)
PROBES_PER_SEED_TRAJECTORY = 10
SEED_TRAJECTORY_LAM = 1.0
SHIFT_COSTS = (0.4, 1.0, 3.0)


class Trajectories(NamedTuple):
    """Positions x, velocities ẋ and controls u, (n, STEPS, d), and rewards and energies, (n,)."""

    x: Tensor
    velocity: Tensor
    u: Tensor
    reward: Tensor
    energy: Tensor

    def compute_objective(self, lam: Tensor) -> Tensor:
        return compute_objective(self.reward, self.energy, lam).nan_to_num(-torch.inf)


@dataclass(frozen=True, eq=False)
class TrajectoryOptimizer:
    """For one label's flow. Each particle takes `iteration_count` steps of gradient ascent on J."""

    flow: Field
    reward: RewardFunction
    iteration_count: int

    def iterate_generations(self, x0: Tensor, lam: Tensor) -> Iterator[tuple[Trajectories, Tensor]]:
        """Trajectories from x0 (n, d), each with its own λ (n,). Yields generations and their λ."""
        archive = self._create_seed_trajectories(x0)
        for starts, lams in zip(x0.split(GENERATION_SIZE), lam.split(GENERATION_SIZE), strict=True):
            uncontrolled = self._integrate_uncontrolled(starts)
            candidates = self._iterate_warm_starts(starts, lams, archive)
            initial = reduce(partial(_select_better, lam=lams), candidates, uncontrolled)
            optimized = self._optimize(starts, initial.velocity, lams, self.iteration_count)
            archive = _concatenate(archive, uncontrolled, optimized)
            yield optimized, lams

    def _create_seed_trajectories(self, noise: Tensor) -> Trajectories:
        """Trajectories that are initialized as straight lines to the probes of highest reward."""
        count = min(GENERATION_SIZE, len(noise))
        probes, x0 = noise[-PROBES_PER_SEED_TRAJECTORY * count :] / 2, noise[:count]
        targets = probes[self.reward(probes).nan_to_num(-torch.inf).topk(count).indices]
        velocity = (targets - x0)[:, None].expand(-1, STEPS, -1)
        lam = x0.new_full((count,), SEED_TRAJECTORY_LAM)
        return self._optimize(x0, velocity, lam, 2 * self.iteration_count)

    def _integrate_uncontrolled(self, x0: Tensor) -> Trajectories:
        evaluations = []

        def evaluate_and_record(x: Tensor, t: float) -> Tensor:
            evaluations.append((x, self.flow(x, t)))
            return evaluations[-1][1]

        *_, end = iterate_ode_states(evaluate_and_record, x0, steps=STEPS)
        x, velocity = (torch.stack(part, dim=1) for part in zip(*evaluations, strict=True))
        return Trajectories(x, velocity, torch.zeros_like(x), self.reward(end.x), end.energy)

    def _iterate_warm_starts(
        self, x0: Tensor, lam: Tensor, archive: Trajectories
    ) -> Iterator[Trajectories]:
        """For each particle, the archived trajectories of highest predicted J, shifted to it.

        Shifting an optimal trajectory's start by δ changes its energy by −2 u₀ · δ + c |δ|²,
        whatever its λ. The coefficient c is unknown, so each of SHIFT_COSTS is tried.
        """
        origin, u0 = archive.x[:, 0], archive.u[:, 0]
        remaining_time = 1 - x0.new_tensor(create_time_grid(STEPS)[:-1])[:, None]
        profile = remaining_time / (_get_matrices(x0.device, x0.dtype)[0][-1] @ remaining_time)
        for cost in SHIFT_COSTS:
            # 2J/λ as an inner product, less the terms that are equal for all trajectories.
            constant = archive.energy + ((2 * u0 + cost * origin) * origin).sum(dim=1)
            keys = torch.column_stack([archive.reward, constant, u0 + cost * origin])
            queries = torch.column_stack([2 / lam, -torch.ones_like(lam), 2 * x0])
            indices = (queries @ keys.nan_to_num().T).max(dim=1).indices
            shift = profile * (origin[indices] - x0)[:, None]
            yield self._create_trajectories(x0, archive.velocity[indices] + shift)

    def _optimize(
        self, x0: Tensor, velocity: Tensor, lam: Tensor, iteration_count: int
    ) -> Trajectories:
        """Gradient ascent with a step size for each particle (Barzilai and Borwein, 1988).

        That step size is not monotonic, so the best iterate is kept.
        """
        _, preconditioner = _get_matrices(x0.device, x0.dtype)
        step = gradient = torch.zeros_like(velocity)
        min_radius = MIN_TRUST_RADIUS * x0.shape[1] ** 0.5
        best: Trajectories | None = None
        for _ in range(iteration_count):
            with torch.enable_grad():
                velocity = (velocity + preconditioner @ step).requires_grad_()
                trial = self._create_trajectories(x0, velocity)
                (raw_gradient,) = torch.autograd.grad(trial.compute_objective(lam).sum(), velocity)
            velocity, trial = velocity.detach(), Trajectories(*(part.detach() for part in trial))
            best = _select_better(best or trial, trial, lam)
            previous, gradient = gradient, preconditioner.T @ raw_gradient.nan_to_num(0, 0, 0)
            length = step.norm(dim=(1, 2))
            secant = ((previous - gradient) * step).sum(dim=(1, 2))
            curvature = secant / length.square().clamp(min=1e-20)
            radius = (3 * length).clamp(min=min_radius)
            damping = curvature.maximum(lam).maximum(gradient.norm(dim=(1, 2)) / radius)
            step = gradient / damping[:, None, None]
        last = self._create_trajectories(x0, velocity + preconditioner @ step)
        return _select_better(best or last, last, lam)

    def _create_trajectories(self, x0: Tensor, velocity: Tensor) -> Trajectories:
        integration, _ = _get_matrices(x0.device, x0.dtype)
        x = x0[:, None] + integration @ velocity
        drifts = map(self.flow, x.unbind(1)[:-1], create_time_grid(STEPS)[:-1], strict=True)
        u = velocity - torch.stack(list(drifts), dim=1)
        energy = u.square().sum(dim=2) @ integration[-1]
        return Trajectories(x[:, :-1], velocity, u, self.reward(x[:, -1]), energy)


@cache
def _get_matrices(device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The integration matrix, and the preconditioner.

    That is the velocity's response to a unit of energy at each step, under a contracting flow. Real
    flows are similar, so in these coordinates the energy's curvature is near λ.
    """
    integration = compute_integration_matrix(STEPS)
    contraction = 1 / (1 + CONTRACTION_OFFSET - torch.tensor(create_time_grid(STEPS)[:-1]))
    response = torch.eye(STEPS) + contraction[:, None] * integration[:-1]
    preconditioner = response.inverse() / integration[-1].sqrt()
    return integration.to(device, dtype), preconditioner.to(device, dtype)


def _concatenate(*batches: Trajectories) -> Trajectories:
    return Trajectories(*map(torch.cat, zip(*batches, strict=True)))


def _select_better(first: Trajectories, second: Trajectories, lam: Tensor) -> Trajectories:
    """For each particle, the trajectory with the greater J."""
    is_second = second.compute_objective(lam) > first.compute_objective(lam)
    indices = torch.arange(len(lam), device=lam.device) + len(lam) * is_second
    return Trajectories(*(part[indices] for part in _concatenate(first, second)))
