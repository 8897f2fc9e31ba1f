"""The rollout method in high dimensions: match the costates of its rollouts, then maximize J.

By Pontryagin's principle the optimal control is u = a/λ, where the costate a is the reward's
gradient, propagated backward along the trajectory through the flow. Regressing on it is adjoint
matching (Domingo-Enrich et al., 2024), here without noise: https://arxiv.org/abs/2409.08861

A weak control is therefore built from the flow's Jacobian. The gradient of a potential that is
initialized from the flow's weights contains that Jacobian from the first step.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from smallfm.control.problem import AlignmentProblem
from smallfm.flow.ode import compute_integration_matrix, create_time_grid, integrate_ode
from smallfm.networks.flows import ConditionalFlowNetwork
from smallfm.networks.perceptron import Architecture
from smallfm.networks.value import ValueNetwork

from ..loop import Schedule, fit_module
from ..losses import compute_charbonnier_loss
from ..randomness import draw_normal
from ..soap import SOAP
from .common import (
    compute_rollout_objective,
    create_value_network,
    draw_labels,
    draw_lams,
    scale_output_layer,
)


@dataclass(frozen=True)
class CostateConfig:
    """Hyperparameters of costate matching, and of the gradient ascent on J that follows it."""

    architecture: Architecture = Architecture((256,) * 4, fourier_count=0, labelled_layers=4)
    output_scale: float = 0.01
    solver_steps: int = 12
    null_label_weight: int = 2  # the null label is the hardest to fit
    lam_skew: float = 2

    matching_schedule: Schedule = Schedule(5_000, 2.5e-3, optimizer=SOAP)
    matching_batch_size: int = 512
    damping: float = 0.5  # the current control's weight in a target. Undamped, it overshoots
    charbonnier_epsilon: float = 0.1

    ascent_schedule: Schedule = Schedule(400, 5e-4, optimizer=SOAP)
    ascent_batch_size: int = 192
    gradient_clip: float = 2.5
    lam_weight_offset: float = 0.3  # J is weighted by this plus λ: a weak control gains about 1/λ


def train_by_costate_matching(
    problem: AlignmentProblem, generator: Generator, step_multiplier: float, config: CostateConfig
) -> ValueNetwork:
    """Matching learns more from each rollout. Ascent then corrects its errors at separatrices."""
    network = create_value_network(
        problem, "rollout", generator, shape=config.architecture, potential=True
    )
    if isinstance(problem.flow, ConditionalFlowNetwork):
        network.experts[0].copy_hidden_layers(problem.flow.perceptron)  # type: ignore[operator]
    scale_output_layer(network, config.output_scale)
    batches = _iterate_batches(problem, network, config, generator)

    def compute_matching_loss() -> Tensor:
        x, t, label, lam, target = next(batches)
        gradient = network.compute_heads(x.requires_grad_(), t, label, lam)[1]
        return compute_charbonnier_loss(gradient + target, config.charbonnier_epsilon)

    def compute_ascent_loss() -> Tensor:
        x0, label, lam = _draw_initial_states(problem, config.ascent_batch_size, config, generator)
        objective = compute_rollout_objective(
            problem,
            network,
            x0.requires_grad_(),
            label,
            lam,
            config.solver_steps,
            config.gradient_clip,
        )
        return -((config.lam_weight_offset + lam) * objective).mean()

    schedule = config.matching_schedule.scale_steps(step_multiplier)
    fit_module("value, costates", network, compute_matching_loss, schedule)
    schedule = config.ascent_schedule.scale_steps(step_multiplier)
    losses = fit_module("value, rollouts", network, compute_ascent_loss, schedule)
    network.history = {"loss": losses}
    return network


@torch.enable_grad()
def compute_costate_targets(
    problem: AlignmentProblem,
    network: ValueNetwork,
    x0: Tensor,
    label: Tensor,
    lam: Tensor,
    config: CostateConfig,
) -> tuple[Tensor, Tensor]:
    """The states of a rollout, and the damped target for λu at each, both (solver_steps, n, d)."""
    states, controls = [], []

    def record_control(x: Tensor, t: float) -> Tensor:
        states.append(x.detach())
        with torch.no_grad():
            controls.append(network.compute_heads(x, t, label, lam)[1] / -lam[:, None])
        return controls[-1].requires_grad_()

    end = integrate_ode(problem.bind_flow(label), x0, record_control, config.solver_steps)
    gradients = torch.stack(torch.autograd.grad(problem.reward(end.x).sum(), controls))
    durations = compute_integration_matrix(config.solver_steps)[-1].to(x0)
    costates = gradients / durations[:, None, None]
    current = lam[:, None] * torch.stack(controls).detach()
    return torch.stack(states), costates.lerp(current, config.damping)


def _draw_initial_states(
    problem: AlignmentProblem, count: int, config: CostateConfig, generator: Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Noise (count, d), labels (count,) and λ (count,)."""
    label = draw_labels(problem, count, generator, config.null_label_weight)
    x0 = draw_normal(generator, count, problem.dim)
    return x0, label, draw_lams(count, config.lam_skew, generator)


def _iterate_batches(
    problem: AlignmentProblem, network: ValueNetwork, config: CostateConfig, generator: Generator
) -> Iterator[tuple[Tensor, ...]]:
    """x, t, label, λ and target from new rollouts. Steps are drawn in proportion to duration."""
    steps, batch_size, device = config.solver_steps, config.matching_batch_size, generator.device
    times = torch.tensor(create_time_grid(steps)[:-1], device=device)
    durations = compute_integration_matrix(steps)[-1].to(device)
    particles = torch.arange(batch_size, device=device)
    while True:
        x0, label, lam = _draw_initial_states(problem, batch_size, config, generator)
        x, target = compute_costate_targets(problem, network, x0, label, lam, config)
        indices = durations.multinomial(steps * batch_size, replacement=True, generator=generator)
        for step in indices.split(batch_size):
            yield x[step, particles], times[step], label, lam, target[step, particles]
