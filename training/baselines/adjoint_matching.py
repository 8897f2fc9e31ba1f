"""Adjoint Matching: regress the residual velocity on the adjoint of the reward.

Domingo-Enrich et al., 2024: https://arxiv.org/abs/2409.08861

Trajectories follow the fine-tuned flow's memoryless SDE. Along them, the paper's lean adjoint is
−t g, where ġ = −2 (Dv)ᵀ g and g(1) = ∇r/α, and the target of v′ − v is (1 − t) g. Unlike the lean
adjoint's equation, this one is regular at t = 0. The fixed point samples p · exp(r/α) / Z, by ODE
or SDE.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from smallfm.control.gradients import require_gradients
from smallfm.core.registry import METHODS, register_method
from smallfm.core.seeding import create_generator
from smallfm.core.tensors import compute_gradient
from smallfm.core.types import Field
from smallfm.flow.sde import SDESolver

from ..loop import Schedule
from ..randomness import draw_normal, draw_permutation
from .base import sample_ode
from .residual import ResidualBaseline, ResidualConfig, ResidualVelocity


@dataclass(frozen=True, kw_only=True)
class AdjointMatchingConfig(ResidualConfig):
    """A batch has `trajectory_count` trajectories of `sde_steps` steps."""

    schedule: Schedule = Schedule(steps=480, learning_rate=5e-3)
    trajectory_count: int = 256
    sde_steps: int = 32


@register_method("adjoint-matching")
class AdjointMatching(ResidualBaseline[AdjointMatchingConfig]):
    """Its fine-tuned velocity targets p · exp(strength · r/α) / Z."""

    config_type = AdjointMatchingConfig
    title = METHODS["adjoint-matching"].title

    def tune_velocity(self, generator: Generator) -> Field:
        probe_count = self.config.trajectory_count
        probes = sample_ode(self.flow, probe_count, self.problem.dim, create_generator(0))
        require_gradients(self.title, self.flow, self.compute_reward, probes)
        return super().tune_velocity(generator)

    def iterate_losses(self, residual: ResidualVelocity, generator: Generator) -> Iterator[Tensor]:
        while True:
            x, t, target = self._sample_regression_batch(residual, generator)
            for rows in draw_permutation(generator, len(x)).chunk(self.config.updates_per_batch):
                yield (residual(x[rows], t[rows]) - target[rows]).square().sum(dim=1).mean()

    @torch.no_grad()
    def _sample_regression_batch(
        self, residual: ResidualVelocity, generator: Generator
    ) -> list[Tensor]:
        """States (m, d) and times (m,) along new trajectories, and the targets (m, d) of v′ − v."""
        config, graphs = self.config, []

        def record_velocity(x: Tensor, t: float) -> Tensor:
            """v′, keeping the autograd graph of v for the backward pass."""
            with torch.enable_grad():
                leaf = x.clone().requires_grad_()
                velocity = self.flow(leaf, t)
            graphs.append((leaf, velocity))
            return velocity + residual(x, t)

        x0 = draw_normal(generator, config.trajectory_count, self.problem.dim)
        solver = SDESolver(config.sde_steps)
        transitions = list(solver.iterate_transitions(record_velocity, x0, generator))

        reward_gradient = compute_gradient(self.compute_reward, transitions[-1].next_x)
        adjoint = config.strength / self.alpha * reward_gradient
        previous_derivative, rows = None, []
        for transition, (leaf, velocity) in reversed(list(zip(transitions, graphs, strict=True))):
            # Heun's method backwards in time. Each predictor reuses the previous derivative.
            t, dt = transition.step.t, transition.step.dt
            if previous_derivative is None:
                derivative = mean_derivative = _compute_derivative(velocity, leaf, adjoint)
            else:
                derivative = _compute_derivative(velocity, leaf, adjoint + dt * previous_derivative)
                mean_derivative = (previous_derivative + derivative) / 2
            adjoint, previous_derivative = adjoint + dt * mean_derivative, derivative
            rows.append((transition.x, x0.new_full((len(x0),), t), (1 - t) * adjoint))
        return [torch.cat(column) for column in zip(*rows, strict=True)]


def _compute_derivative(velocity: Tensor, x: Tensor, adjoint: Tensor) -> Tensor:
    """−ġ = 2 (Dv)ᵀ g, where `velocity` was computed from x."""
    return 2 * torch.autograd.grad(velocity, x, adjoint.to(velocity))[0]
