"""The default method in 2-D: solve the HJB equation on a grid, and fit a network to the solution.

The control is the value gradient of Liu et al., 2025: https://arxiv.org/abs/2512.05116
Labels share only the reward, so each has its own small perceptron. That is more accurate than one
large perceptron, and faster to evaluate.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from smallfm.control import hjb
from smallfm.control.problem import AlignmentProblem
from smallfm.core.errors import SmallFMError
from smallfm.core.registry import register_method
from smallfm.core.types import VIEW_HALF_WIDTH
from smallfm.flow.ode import DEFAULT_STEPS, iterate_ode_states
from smallfm.networks.value import ValueNetwork, estimate_gradient_norm

from ..loop import Schedule, downsample_losses, iterate_training_steps
from ..losses import compute_charbonnier_loss
from ..randomness import draw_normal, draw_uniform, spawn_cpu_generator
from ..soap import SOAP
from .common import (
    Advance,
    compute_importance_weights,
    compute_rollout_loss,
    compute_rollout_objective,
    create_value_network,
    draw_lams,
    map_to_lams,
    run_jobs,
)


@dataclass(frozen=True)
class GridConfig:
    """A `step_multiplier` below 1 selects `coarse_grid` and `coarse_lam_count`."""

    # For a class, interpolation error costs a weak control more than long time steps do.
    class_grid: hjb.Grid = hjb.Grid(nodes=320, flow_nodes=128, steps=24, initial_half_width=4.4)
    null_grid: hjb.Grid = hjb.select_grid(None)
    coarse_grid: hjb.Grid = hjb.COARSE_GRID
    lam_count: int = 13
    coarse_lam_count: int = 5
    lam_skew: float = 1.4
    null_grid_cost: int = 4  # in classes, to balance the two jobs

    particles_per_lam: int = 1_024
    max_noise_std: float = 2.0  # a weak control gains most from rare particles that start far out
    perturbation_std: float = 0.1  # times 1 − t
    min_perturbation_std: float = 0.02

    regression_schedule: Schedule = Schedule(1_400, 1.3e-2, optimizer=SOAP)
    step_exponent: float = 0.75  # of `step_multiplier`: a short regression loses the most accuracy
    null_regression_multiplier: float = 2.5
    batch_size: int = 448
    uniform_weight: float = 0.6
    value_weight: float = 0.5
    difference_count: int = 64  # points per batch at which V's finite difference is fitted to ∇V
    difference_step: float = 0.004
    difference_weight: float = 0.15

    ascent_schedule: Schedule = Schedule(25, 1.5e-4)
    null_ascent_multiplier: float = 6.0
    ascent_batch_size: int = 256
    regression_weight: float = 0.05
    gradient_clip: float = 5.0


@register_method("grid")
def train_grid(
    problem: AlignmentProblem,
    generator: Generator,
    step_multiplier: float = 1.0,
    config: GridConfig = GridConfig(),
) -> ValueNetwork:
    """Fit the labels' perceptrons in two parallel jobs, each from the weights of the previous one.

    There are two jobs for any number of threads, so that no label's initialization depends on it.
    `generator` must be on the CPU, where the HJB solver keeps its tables.
    """
    if problem.dim != 2:
        raise SmallFMError(
            f"method='grid' requires 2-D points, but the data is {problem.dim}-D. Use 'rollout'."
        )
    network = create_value_network(problem, "grid", generator)
    split = min((problem.class_count + config.null_grid_cost) // 2, problem.class_count)
    label_groups = filter(None, (problem.labels[:split], problem.labels[split:]))
    jobs = [(labels, spawn_cpu_generator(generator)) for labels in label_groups]

    def run_job(job: tuple[list[int | None], Generator], advance: Advance) -> None:
        labels, job_generator = job
        previous = network.experts[network.get_label_index(labels[0])]
        for label in labels:
            expert = network.experts[network.get_label_index(label)]
            expert.load_state_dict(previous.state_dict())
            previous = expert
            _fit_label(problem, network, label, step_multiplier, config, job_generator, advance)

    total_work = problem.class_count + config.null_regression_multiplier
    run_jobs("value", run_job, jobs, total_work)
    return network


def _fit_label(
    problem: AlignmentProblem,
    network: ValueNetwork,
    label: int | None,
    step_multiplier: float,
    config: GridConfig,
    generator: Generator,
    advance: Advance,
) -> None:
    """Regress on the grid's solution, and then maximize J through the solver.

    The solution is optimal in continuous time. The ascent adapts it to the solver's few steps.
    """
    multiplier, is_null = step_multiplier**config.step_exponent, label is None
    work = config.null_regression_multiplier if is_null else 1
    regression = config.regression_schedule.scale_steps(multiplier * work)
    ascent = config.ascent_schedule.scale_steps(
        multiplier * (config.null_ascent_multiplier if is_null else 1)
    )
    targets = _compute_targets(problem, label, step_multiplier < 1, config, generator)
    batches = _sample_batches(targets, regression.steps + ascent.steps, config, generator)

    def compute_regression_loss() -> Tensor:
        return _compute_regression_loss(network, label, next(batches), config, generator)

    def compute_ascent_loss() -> Tensor:
        x0 = draw_normal(generator, config.ascent_batch_size, 2)
        lam = draw_lams(len(x0), config.lam_skew, generator)
        regression_loss = compute_regression_loss()
        objective = compute_rollout_objective(
            problem, network, x0, label, lam, DEFAULT_STEPS, config.gradient_clip
        )
        return compute_rollout_loss(objective, lam) + config.regression_weight * regression_loss

    expert, losses = network.experts[network.get_label_index(label)], []
    for loss in iterate_training_steps(
        "value network", expert, compute_regression_loss, regression
    ):
        losses.append(loss)
        advance(work / regression.steps)
    list(iterate_training_steps("value network's rollouts", expert, compute_ascent_loss, ascent))
    if is_null:
        network.history = {"loss": downsample_losses(losses)}


@torch.no_grad()
def _compute_targets(
    problem: AlignmentProblem,
    label: int | None,
    is_coarse: bool,
    config: GridConfig,
    generator: Generator,
) -> Tensor:
    """Rows of (x, y, t, λ, V, ∂V/∂x, ∂V/∂y), on and near optimal trajectories and over the view."""
    if is_coarse:
        lam_count, grid = config.coarse_lam_count, config.coarse_grid
    else:
        lam_count, grid = config.lam_count, config.null_grid if label is None else config.class_grid
    lams = map_to_lams(torch.linspace(1, 0, lam_count, device=generator.device), config.lam_skew)
    solution = hjb.solve_hjb(problem.flow, problem.reward, label, lams.tolist(), grid)
    lam, count = solution.lams[:, None, None], config.particles_per_lam
    fractions = torch.linspace(0, 1, count, device=generator.device)[:, None]
    noise_std = 1 + (config.max_noise_std - 1) * fractions**2
    x0 = (noise_std * draw_normal(generator, lam_count, count, 2)).flatten(0, 1)
    x0 = x0.fmod(grid.initial_half_width)
    flow, rows = problem.bind_flow(label), []
    for t, x, _ in iterate_ode_states(flow, x0, solution.compute_stacked_control, grid.steps):
        visited = x.view(lam_count, count, 2)
        std = config.min_perturbation_std + config.perturbation_std * (1 - t)
        perturbed = visited + std * draw_normal(generator, *visited.shape)
        uniform = VIEW_HALF_WIDTH * (2 * draw_uniform(generator, lam_count, count // 2, 2) - 1)
        x = torch.cat([visited, perturbed, uniform], dim=1)
        value = solution.compute_value(x, t)[..., None]
        gradient = -lam * solution.compute_control(x, t)
        columns = [x, torch.full_like(value, t), lam.expand_as(value), value, gradient]
        rows.append(torch.cat(columns, dim=2))
    return torch.cat(rows).flatten(0, 1)


def _sample_batches(
    targets: Tensor, batch_count: int, config: GridConfig, generator: Generator
) -> Iterator[Tensor]:
    """Importance-sampled rows of `targets`."""
    t, lam, gradient = targets[:, 2], targets[:, 3], targets[:, 5:]
    weights = compute_importance_weights(gradient.norm(dim=1), t, lam, config.uniform_weight)
    row_count = batch_count * config.batch_size
    indices = weights.multinomial(row_count, replacement=True, generator=generator)
    return (targets[rows] for rows in indices.split(config.batch_size))


def _compute_regression_loss(
    network: ValueNetwork,
    label: int | None,
    batch: Tensor,
    config: GridConfig,
    generator: Generator,
) -> Tensor:
    """Errors in ∇V, in V, and in V's finite difference along random directions."""
    size, count, step = config.batch_size, config.difference_count, config.difference_step
    direction = F.normalize(draw_normal(generator, count, 2))
    batch = torch.cat([batch, batch[:count]])
    batch[-count:, :2] += step * direction
    x, t, lam, target_value, target_gradient = batch.split([2, 1, 1, 1, 2], dim=1)
    value, gradient = network.compute_heads(x, t, label, lam)
    scale = estimate_gradient_norm(t, lam)
    derivative = (value[-count:] - value[:count])[:, None] / step
    target_derivative = (target_gradient[:count] * direction).sum(dim=1, keepdim=True)
    gradient_loss = compute_charbonnier_loss((gradient - target_gradient)[:size] / scale[:size])
    value_loss = compute_charbonnier_loss((value[:, None] - target_value)[:size])
    difference_loss = compute_charbonnier_loss((derivative - target_derivative) / scale[:count])
    return (
        gradient_loss
        + config.value_weight * value_loss
        + config.difference_weight * difference_loss
    )
