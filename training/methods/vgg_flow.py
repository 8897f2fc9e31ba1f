"""VGG-Flow's gradient form: learn g = ∇V at λ = 1, and never V itself.

∂g/∂t + (Dg)(v − g) + (Dv)ᵀ g = 0,    g(x, 1) = −∇r(x)

Liu et al., 2025: https://arxiv.org/abs/2512.05116
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Generator, Tensor

from smallfm.control.learned import compute_residual_gradient
from smallfm.control.problem import AlignmentProblem
from smallfm.core.registry import register_method
from smallfm.core.tensors import compute_gradient
from smallfm.flow.ode import iterate_ode_states
from smallfm.networks.perceptron import Architecture
from smallfm.networks.value import ValueNetwork

from ..loop import Schedule, fit_module
from ..losses import compute_charbonnier_loss
from ..randomness import draw_normal, draw_permutation, draw_uniform
from .common import create_value_network, draw_labels


@dataclass(frozen=True)
class VGGFlowConfig:
    """`time_step` differences g along a trajectory. `time_jitter` spreads the solver's times."""

    architecture: Architecture = Architecture(fourier_scale=5.0)
    schedule: Schedule = Schedule(5_000, 3e-3)
    particle_count: int = 256
    batches_per_rollout: int = 12
    time_step: float = 0.01
    time_jitter: float = 0.04
    charbonnier_epsilon: float = 1.0


@register_method("vgg-flow")
def train_vgg_flow(
    problem: AlignmentProblem,
    generator: Generator,
    step_multiplier: float = 1.0,
    config: VGGFlowConfig = VGGFlowConfig(),
) -> ValueNetwork:
    """Minimize the equation's residual at states on the current control's own trajectories."""
    network = create_value_network(problem, "vgg-flow", generator, shape=config.architecture)
    value_gradient = partial(compute_residual_gradient, network, problem.flow, problem.reward)

    def iterate_batches() -> Iterator[tuple[Tensor, ...]]:
        while True:
            states = _sample_rollout_states(problem, value_gradient, config, generator)
            order = draw_permutation(generator, len(states[0]))
            for rows in order.chunk(config.batches_per_rollout):
                yield tuple(column[rows] for column in states)

    batches, dt = iterate_batches(), config.time_step

    def compute_loss() -> Tensor:
        x, t, label = next(batches)
        g = value_gradient(x, t, label)
        adjoint = compute_gradient(lambda y: (problem.flow(y, t, label) * g.detach()).sum(dim=1), x)
        # The equation's first two terms are g's total derivative along the controlled trajectory.
        next_x = x + dt * (problem.flow(x, t, label) - g.detach())
        total_derivative = (value_gradient(next_x, t + dt, label).detach() - g) / dt
        return compute_charbonnier_loss(total_derivative + adjoint, config.charbonnier_epsilon)

    schedule = config.schedule.scale_steps(step_multiplier)
    network.history = {"loss": fit_module("value, VGG-Flow", network, compute_loss, schedule)}
    return network


@torch.no_grad()
def _sample_rollout_states(
    problem: AlignmentProblem,
    value_gradient: Callable[..., Tensor],
    config: VGGFlowConfig,
    generator: Generator,
) -> tuple[Tensor, Tensor, Tensor]:
    """x, t and label at every step of a new rollout."""
    x0 = draw_normal(generator, config.particle_count, problem.dim)
    label = draw_labels(problem, config.particle_count, generator)
    flow = problem.bind_flow(label)
    states = list(iterate_ode_states(flow, x0, lambda x, t: -value_gradient(x, t, label)))
    t = x0.new_tensor([state.t for state in states]).repeat_interleave(config.particle_count)
    t = t + config.time_jitter * (draw_uniform(generator, len(t)) - 0.5)
    x = torch.cat([state.x for state in states])
    return x, t.clamp(0, 1 - config.time_step), label.repeat(len(states))
