"""A physics-informed network, which learns V at λ = 1 from the HJB equation alone.

∂V/∂t − |∇V|² / 2 + ∇V · v = 0,    ∇V(x, 1) = −∇r(x)

The first method of Marcobisky's article, after Raissi et al., 2017:
https://arxiv.org/abs/1711.10561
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
class NaivePINNConfig:
    """`boundary_weight` weights the terminal condition against the PDE residual."""

    architecture: Architecture = Architecture(
        (128, 256, 128), fourier_count=0, time_frequency_count=1, embedding=4, labelled_layers=1
    )
    schedule: Schedule = Schedule(5_000, 1e-3, final_learning_rate=1e-5, warmup_fraction=0)
    batch_size: int = 512
    boundary_weight: float = 5.0


@register_method("naive-pinn")
def train_naive_pinn(
    problem: AlignmentProblem,
    generator: Generator,
    step_multiplier: float = 1.0,
    config: NaivePINNConfig = NaivePINNConfig(),
) -> ValueNetwork:
    """Fit one scalar head to the PDE and boundary losses, with every derivative by autograd."""
    network = create_value_network(problem, "naive-pinn", generator, shape=config.architecture)

    def compute_loss() -> Tensor:
        x, t, label = draw_collocation_points(problem, config.batch_size, generator)

        def compute_value(points: Tensor, time: float | Tensor = 1.0) -> Tensor:
            return network.compute_heads(points, time, label, 1.0)[0]

        spacetime = torch.cat([x, t[:, None]], dim=1).requires_grad_()
        derivatives = compute_gradient(lambda p: compute_value(p[:, :-1], p[:, -1]), spacetime)
        pde_loss = compute_hjb_loss(derivatives, problem.flow(x, t, label))
        terminal_gradient = compute_gradient(compute_value, x.clone().requires_grad_())
        boundary_loss = F.mse_loss(terminal_gradient, -compute_gradient(problem.reward, x))
        return pde_loss + config.boundary_weight * boundary_loss

    schedule = config.schedule.scale_steps(step_multiplier)
    network.history = {"loss": fit_module("value, naive PINN", network, compute_loss, schedule)}
    return network
