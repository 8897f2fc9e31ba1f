"""Distillation: one conditional network that replaces the flow plus its control at one λ."""

import copy
from dataclasses import dataclass, replace

import torch
from torch import Generator, Tensor

from smallfm.flow.ode import iterate_ode_states
from smallfm.model.dynamics import create_fields
from smallfm.model.model import Model
from smallfm.model.steering import Steering
from smallfm.networks.base import Network
from smallfm.networks.flows import ConditionalFlowNetwork

from ..loop import Schedule, fit_module
from ..losses import compute_charbonnier_loss
from ..randomness import draw_integers, draw_normal
from ..settings import Settings
from ..soap import SOAP
from .stage import ModelStage


@dataclass(frozen=True)
class DistillationConfig:
    """Targets lie on `particle_count` trajectories per label, and on a perturbed copy of each."""

    lam: float = 1.0
    step_multiplier: float = 1.0
    schedule: Schedule = Schedule(5_000, 6e-3, optimizer=SOAP)
    batch_size: int = 512
    charbonnier_epsilon: float = 0.05
    particle_count: int = 768
    solver_steps: int = 36
    max_noise_std: float = 1.6
    perturbation_std: float = 0.1  # times 1 − t
    min_perturbation_std: float = 0.03


class DistillationStage(ModelStage[DistillationConfig]):
    """A copy of the conditional flow, fitted to v + u on and near the controlled trajectories."""

    name = "distilled"
    seed_offset = 3
    setting_names = ("lam",)
    quick_step_multiplier = 0.12

    def create_config(self, settings: Settings) -> DistillationConfig:
        return DistillationConfig(settings.lam, self.select_step_multiplier(settings))

    def fit(self, model: Model, config: DistillationConfig, generator: Generator) -> Network:
        lam, dim = model.validate_lam(config.lam), model.data.dim
        student = copy.deepcopy(model.get_flow("conditional"))
        assert isinstance(student, ConditionalFlowNetwork)
        student.requires_grad_().config = replace(student.config, distilled_lam=lam)
        by_label = [
            _compute_targets(model, Steering(label, lam), config, generator)
            for label in model.data.all_labels
        ]
        targets, rows_per_label = torch.cat(by_label), len(by_label[0])

        def compute_loss() -> Tensor:
            rows = draw_integers(generator, len(targets), config.batch_size)
            x, t, target = targets[rows].split([dim, 1, dim], dim=1)
            error = student(x, t, rows // rows_per_label) - target
            return compute_charbonnier_loss(error, config.charbonnier_epsilon)

        schedule = config.schedule.scale_steps(config.step_multiplier)
        student.history = {"loss": fit_module("distilled flow", student, compute_loss, schedule)}
        return student


@torch.no_grad()
def _compute_targets(
    model: Model, steering: Steering, config: DistillationConfig, generator: Generator
) -> Tensor:
    """Rows of (x, t, v + u)."""
    flow, control = create_fields(model, steering)
    assert control is not None
    count = config.particle_count
    noise_std = torch.linspace(1, config.max_noise_std, count, device=generator.device)[:, None]
    x0, rows = noise_std * draw_normal(generator, count, model.data.dim), []
    for t, x, _ in iterate_ode_states(flow, x0, control, config.solver_steps):
        std = config.min_perturbation_std + config.perturbation_std * (1 - t)
        x = torch.cat([x, x + std * draw_normal(generator, *x.shape)])
        rows.append(torch.cat([x, x.new_full((len(x), 1), t), flow(x, t) + control(x, t)], dim=1))
    return torch.cat(rows)
