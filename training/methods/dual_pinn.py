"""A physics-informed network with a second head for ∇V, and Fourier features.

The last method of Marcobisky's article, after Raissi et al., 2017: https://arxiv.org/abs/1711.10561
"""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from smallfm.control.problem import AlignmentProblem
from smallfm.core.registry import register_method
from smallfm.core.tensors import compute_gradient
from smallfm.networks.perceptron import Architecture
from smallfm.networks.value import ValueNetwork

from ..loop import Schedule, fit_module
from ..losses import compute_hjb_loss
from .common import create_value_network, draw_collocation_points


@dataclass(frozen=True)
class DualPINNConfig:
    """`consistency_weight` ties the gradient head to V. `time_step` differences V for ∂V/∂t."""

    architecture: Architecture = Architecture(
        (128, 256, 128),
        fourier_count=64,
        fourier_scale=5.0,
        time_frequency_count=1,
        fade=0.0,
        embedding=4,
        labelled_layers=1,
    )
    boundary_schedule: Schedule = Schedule(3_000, 1e-2, final_learning_rate=1e-3, warmup_fraction=0)
    pde_schedule: Schedule = Schedule(5_000, 1e-3, final_learning_rate=1e-5, warmup_fraction=0)
    boundary_batch_size: int = 1_024
    pde_batch_size: int = 512
    boundary_weight: float = 5.0
    consistency_weight: float = 0.5
    time_step: float = 1e-3


@register_method("dual-pinn")
def train_dual_pinn(
    problem: AlignmentProblem,
    generator: Generator,
    step_multiplier: float = 1.0,
    config: DualPINNConfig = DualPINNConfig(),
) -> ValueNetwork:
    """Fit heads for V and W ≈ ∇V: first to the boundary condition alone, then also to the PDE."""
    network = create_value_network(problem, "dual-pinn", generator, shape=config.architecture)

    def compute_boundary_loss(batch_size: int = config.boundary_batch_size) -> Tensor:
        x, _, label = draw_collocation_points(problem, batch_size, generator)
        gradient_head = network.compute_heads(x, 1.0, label, 1.0)[1]
        return F.mse_loss(gradient_head, -compute_gradient(problem.reward, x))

    def compute_total_loss() -> Tensor:
        x, t, label = draw_collocation_points(problem, config.pde_batch_size, generator)
        value, gradient_head = network.compute_heads(x.requires_grad_(), t, label, 1.0)
        value_gradient = torch.autograd.grad(value.sum(), x, create_graph=True)[0]
        later_value, earlier_value = (
            network.compute_heads(x.detach(), t + dt, label, 1.0)[0]
            for dt in (config.time_step, -config.time_step)
        )
        time_derivative = (later_value - earlier_value)[:, None] / (2 * config.time_step)
        # W replaces ∇V in the PDE. With finite differences of V there, the control lowers J.
        derivatives = torch.cat([gradient_head, time_derivative], dim=1)
        return (
            config.boundary_weight * compute_boundary_loss(config.pde_batch_size)
            + compute_hjb_loss(derivatives, problem.flow(x.detach(), t, label))
            + config.consistency_weight * F.mse_loss(gradient_head, value_gradient)
        )

    schedule = config.boundary_schedule.scale_steps(step_multiplier)
    boundary_losses = fit_module("value, boundary", network, compute_boundary_loss, schedule)
    schedule = config.pde_schedule.scale_steps(step_multiplier)
    losses = fit_module("value, PDE", network, compute_total_loss, schedule)
    network.history = {"boundary_loss": boundary_losses, "loss": losses}
    return network
