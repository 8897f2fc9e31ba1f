"""Optimize trajectories, regress a network on them, and then maximize J through the solver.

It needs no grid, so it works in any dimension. Gradient ascent alone would stop at the nearest
local maximum. In high dimensions trajectories cover too little space, and costates replace them.
The regression is a form of guided policy search (Levine and Koltun, 2013), and the ascent is as in
DRaFT (Clark et al., 2023): https://arxiv.org/abs/2309.17400
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Generator, Tensor

from smallfm.control import trajectories
from smallfm.control.problem import AlignmentProblem
from smallfm.core.registry import register_method
from smallfm.flow.ode import create_time_grid
from smallfm.networks.perceptron import Architecture
from smallfm.networks.value import ValueNetwork, estimate_gradient_norm

from ..loop import Schedule, fit_module
from ..losses import compute_charbonnier_loss
from ..randomness import draw_normal, draw_uniform
from ..soap import SOAP
from .common import (
    Advance,
    compute_importance_weights,
    compute_rollout_loss,
    compute_rollout_objective,
    create_value_network,
    draw_labels,
    draw_lams,
    run_jobs,
    scale_output_layer,
)
from .costates import CostateConfig, train_by_costate_matching


@dataclass(frozen=True)
class RolloutConfig:
    """Values are for 2-D, and `train_rollout` scales them. Above `max_dim`, `costates` applies."""

    architecture: Architecture = Architecture(
        (192,) * 4, fourier_count=48, fade=0.5, labelled_layers=4
    )
    output_scale: float = 0.1
    null_label_weight: int = 6  # the null label is the hardest to fit
    lam_skew: float = 2

    particles_per_class: int = 3_840
    trajectory_iterations: int = 14
    burn_in_fraction: float = 0.25  # early generations had few trajectories to start from

    regression_schedule: Schedule = Schedule(8_000, 6e-3, optimizer=SOAP)
    regression_batch_size: int = 768
    uniform_weight: float = 0.6
    perturbation_std: float = 0.2
    perturbation_lam_decay: float = 3.0  # the std is divided by 1 + this · √λ
    perturbation_end_time: float = 1.05  # when a perturbed state would rejoin its trajectory

    ascent_schedule: Schedule = Schedule(1_000, 3e-3, optimizer=SOAP)
    ascent_batch_size: int = 192
    ascent_rate_reduction: float = 0.85  # at full coverage, to preserve a good regression
    regression_weight: float = 1.0
    gradient_clip: float = 5.0

    max_dim: int = 8
    costates: CostateConfig = CostateConfig()


@register_method("rollout")
def train_rollout(
    problem: AlignmentProblem,
    generator: Generator,
    step_multiplier: float = 1.0,
    config: RolloutConfig = RolloutConfig(),
) -> ValueNetwork:
    """Trajectories cover less space in more dimensions, so steps shift to gradient ascent."""
    if problem.dim > config.max_dim:
        return train_by_costate_matching(problem, generator, step_multiplier, config.costates)
    coverage = min(1, 2 / problem.dim)
    architecture = _adapt_architecture(config.architecture, problem.dim)
    network = create_value_network(problem, "rollout", generator, shape=architecture)
    scale_output_layer(network, config.output_scale)
    targets = _compute_targets(problem, step_multiplier * coverage, config, generator)
    batches = _iterate_batches(targets, config, generator)

    def compute_regression_loss() -> Tensor:
        return _compute_regression_loss(problem, network, next(batches), config, generator)

    def compute_ascent_loss() -> Tensor:
        x0 = draw_normal(generator, config.ascent_batch_size, problem.dim)
        label = draw_labels(problem, len(x0), generator, config.null_label_weight)
        lam = draw_lams(len(x0), config.lam_skew, generator)
        objective = compute_rollout_objective(
            problem, network, x0, label, lam, trajectories.STEPS, config.gradient_clip
        )
        regression_weight = config.regression_weight * coverage**3
        return compute_rollout_loss(objective, lam) + regression_weight * compute_regression_loss()

    schedule = config.regression_schedule.scale_steps(step_multiplier * coverage)
    fit_module("value, regression", network, compute_regression_loss, schedule)
    schedule = config.ascent_schedule.scale_steps(step_multiplier * (1 - coverage / 2))
    rate_factor = 1 - config.ascent_rate_reduction * coverage
    schedule = replace(schedule, learning_rate=schedule.learning_rate * rate_factor)
    losses = fit_module("value, rollouts", network, compute_ascent_loss, schedule)
    network.history = {"loss": losses}
    return network


def _adapt_architecture(architecture: Architecture, dim: int) -> Architecture:
    """Use fewer and coarser Fourier features in more dimensions, where samples are far apart."""
    return replace(
        architecture,
        fourier_count=2 * architecture.fourier_count // dim,
        fourier_scale=4 * architecture.fourier_scale / max(dim, 2) ** 2,
    )


def _compute_targets(
    problem: AlignmentProblem, multiplier: float, config: RolloutConfig, generator: Generator
) -> Tensor:
    """Rows of (t, λ, label, |u|, x, ẋ) along each label's optimized trajectories."""
    per_class = math.ceil(config.particles_per_class * multiplier)
    counts = [per_class] * problem.class_count + [config.null_label_weight * per_class]
    initial_states = [
        (draw_normal(generator, count, problem.dim), draw_lams(count, config.lam_skew, generator))
        for count in counts
    ]

    def optimize_label(index: int, advance: Advance) -> list[Tensor]:
        x0, lams = initial_states[index]
        fraction = min(1, len(x0) / trajectories.GENERATION_SIZE)
        optimizer = trajectories.TrajectoryOptimizer(
            problem.bind_flow(problem.labels[index]),
            problem.reward,
            math.ceil(config.trajectory_iterations * fraction),
        )
        t = x0.new_tensor(create_time_grid(trajectories.STEPS)[:-1])[:, None]
        generations = []
        for best, lam in optimizer.iterate_generations(x0, lams):
            norm = best.u.norm(dim=2, keepdim=True)
            scalars = torch.broadcast_tensors(t, lam[:, None, None], t.new_tensor(index), norm)
            generations.append(torch.cat([*scalars, best.x, best.velocity], dim=2).flatten(0, 1))
            advance(len(lam))
        return generations[int(len(generations) * config.burn_in_fraction) :]

    # The null label is last and takes longest, so it starts first.
    indices = range(len(counts))[::-1]
    by_label = run_jobs("value, trajectories", optimize_label, indices, sum(counts))
    return torch.cat([rows for generations in reversed(by_label) for rows in generations])


def _iterate_batches(
    targets: Tensor, config: RolloutConfig, generator: Generator
) -> Iterator[Tensor]:
    """Importance-sampled rows of `targets`."""
    t, lam, _, control_norm = targets[:, :4].T
    weights = compute_importance_weights(lam * control_norm, t, lam, config.uniform_weight)
    cumulative = weights.cumsum(dim=0)
    while True:
        quantiles = draw_uniform(generator, config.regression_batch_size).double()
        yield targets[torch.searchsorted(cumulative, cumulative[-1] * quantiles)]


def _compute_regression_loss(
    problem: AlignmentProblem,
    network: ValueNetwork,
    batch: Tensor,
    config: RolloutConfig,
    generator: Generator,
) -> Tensor:
    """The error in ∇V at perturbed states, where the target control returns to the trajectory.

    Trajectories along a separatrix are unstable, so a control fitted only on them would diverge.
    """
    dim = problem.dim
    t, lam, label, _, x, velocity = batch.split([1, 1, 1, 1, dim, dim], dim=1)
    label = label[:, 0].long()
    lam_factor = 1 + config.perturbation_lam_decay * lam.sqrt()
    std = config.perturbation_std * (2 / dim) ** 0.5 / lam_factor
    drift = std * draw_normal(generator, *x.shape)
    x = x + (config.perturbation_end_time - t) * drift
    with torch.no_grad():
        u = velocity - drift - problem.flow(x, t[:, 0], label)
    error = network.compute_heads(x, t, label, lam)[1] + lam * u
    return compute_charbonnier_loss(error / estimate_gradient_norm(t, lam))
