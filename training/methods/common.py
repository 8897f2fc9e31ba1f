"""What the value methods share: the untrained network, input distributions and the rollout loss."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Generator, Tensor

from smallfm.control.objective import compute_objective
from smallfm.control.problem import AlignmentProblem
from smallfm.core.parallel import run_in_parallel
from smallfm.core.progress import show_progress
from smallfm.core.types import LAM_RANGE
from smallfm.flow.ode import integrate_ode
from smallfm.networks.value import ValueConfig, ValueNetwork, estimate_gradient_norm

from ..randomness import create_module, draw_integers, draw_normal, draw_uniform

Advance = Callable[[float], None]
"""Reports an amount of finished work to a progress bar."""


def create_value_network(
    problem: AlignmentProblem, method: str, generator: Generator, **config_fields: Any
) -> ValueNetwork:
    """An untrained network for `problem`. A method that takes no λ is trained for λ = 1."""
    config = ValueConfig(problem.dim, problem.class_count, method=method, **config_fields)
    network = create_module(lambda: ValueNetwork(config), generator)
    if not network.method.takes_lam:
        network.config = replace(config, lam_range=(1.0, 1.0))
    return network


def scale_output_layer(network: ValueNetwork, factor: float) -> None:
    """Shrink the initial weights of the last layer, so that training starts from a weak control."""
    index = len(network.config.shape.widths)
    network.experts[0].get_parameter(f"layers.{index}.weight").data.mul_(factor)


def run_jobs[Job, Result](
    name: str, run_job: Callable[[Job, Advance], Result], jobs: Sequence[Job], total_work: float
) -> list[Result]:
    """Run the jobs in parallel behind one progress bar, and divide torch's threads among them."""
    thread_count = max(1, torch.get_num_threads() // len(jobs))
    with show_progress(name, total_work) as advance:
        return run_in_parallel(
            lambda job: run_job(job, advance), jobs, threads_per_worker=thread_count
        )


def draw_labels(
    problem: AlignmentProblem, count: int, generator: Generator, null_weight: int = 1
) -> Tensor:
    """Labels (count,), where the null label is `null_weight` times as likely as each class."""
    labels = draw_integers(generator, problem.class_count + null_weight, count)
    return labels.clamp(max=problem.class_count)


def draw_collocation_points(
    problem: AlignmentProblem, count: int, generator: Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """x ~ N(0, I), (count, d), uniform times (count,) and uniform labels (count,)."""
    x, label = draw_normal(generator, count, problem.dim), draw_labels(problem, count, generator)
    return x, draw_uniform(generator, count), label


def map_to_lams(fractions: Tensor, skew: float) -> Tensor:
    """Map [0, 1] onto `LAM_RANGE`, geometrically from its largest λ to its smallest.

    A `skew` above 1 concentrates them at large λ, where weak controls are the hardest to fit.
    """
    low, high = LAM_RANGE
    return high * (low / high) ** fractions**skew


def draw_lams(count: int, skew: float, generator: Generator) -> Tensor:
    return map_to_lams(draw_uniform(generator, count), skew)


def compute_importance_weights(
    gradient_norm: Tensor, t: Tensor, lam: Tensor, uniform_weight: float
) -> Tensor:
    """Unnormalized probabilities (n,) of regression targets, by how much an error there costs.

    They are high where the control is strong, solver steps are long, and λ leaves little to gain.
    `uniform_weight` is the floor, relative to the mean.
    """
    strength = (gradient_norm / estimate_gradient_norm(t, lam)).clamp(max=1) * (1 - t).sqrt()
    return ((strength + uniform_weight * strength.mean() + 1e-6) * (1 + lam).sqrt()).double()


def compute_rollout_objective(
    problem: AlignmentProblem,
    network: ValueNetwork,
    x0: Tensor,
    label: Tensor | int | None,
    lam: Tensor,
    steps: int,
    gradient_clip: float,
) -> Tensor:
    """J (n,) of particles x0 (n, d), each with its own λ (n,), differentiable in the weights.

    Each particle's gradient is clipped to `gradient_clip` times the batch's mean norm.
    """

    def compute_control(x: Tensor, t: float) -> Tensor:
        u = network.compute_heads(x, t, label, lam)[1] / -lam[:, None]
        u.register_hook(partial(_clip_relative_norm, gradient_clip))
        return u

    end = integrate_ode(problem.bind_flow(label), x0, compute_control, steps)
    return compute_objective(problem.reward(end.x), end.energy, lam)


def compute_rollout_loss(objective: Tensor, lam: Tensor) -> Tensor:
    """The mean of −J, upweighted at large λ, where a control gains little."""
    return -((1 + lam).sqrt() * objective).mean()


def _clip_relative_norm(gradient_clip: float, gradient: Tensor) -> Tensor:
    """A particle on a separatrix has a very large gradient, which would dominate the batch."""
    norm = gradient.norm(dim=1, keepdim=True)
    return gradient * (gradient_clip * norm.mean() / norm.clamp(min=1e-30)).clamp(max=1)
