"""The value stage: normalize the reward, and train a value network by a registered method."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Generator

from smallfm.control.problem import AlignmentProblem
from smallfm.core.registry import get_method
from smallfm.flow.ode import integrate_ode
from smallfm.model.model import Model
from smallfm.networks.base import Network
from smallfm.rewards.base import round_up_scale

from ..methods import grid  # noqa: F401  (the package registers every value method)
from ..settings import Settings
from .stage import ModelStage


@dataclass(frozen=True)
class ValueStageConfig:
    """`method_config` replaces the method's default config, such as `GridConfig()`."""

    method: str = "grid"
    step_multiplier: float = 1.0
    method_config: Any = None
    lam_scale_sample_count: int = 256
    max_span_to_lam_scale: float = 1_000


class ValueStage(ModelStage[ValueStageConfig]):
    """A value network for the model's conditional flow and reward."""

    name = "value"
    seed_offset = 2
    setting_names = ("method",)
    quick_step_multiplier = 0.12

    def create_config(self, settings: Settings) -> ValueStageConfig:
        return ValueStageConfig(settings.method, self.select_step_multiplier(settings))

    def select_device(self, settings: Settings) -> torch.device:
        """The grid method stays on the CPU, with the HJB solver's tables."""
        return torch.device("cpu" if get_method(settings.method).requires_grid else settings.device)

    def fit(self, model: Model, config: ValueStageConfig, generator: Generator) -> Network:
        """Train on the reward divided by its λ scale, and store how to undo that normalization."""
        flow, data = model.get_flow("conditional"), model.data
        problem = AlignmentProblem(flow, model.reward, data.dim, len(data.classes))
        offset = model.reward.bounds[0]
        scale = _estimate_lam_scale(model, problem, config, generator.device)
        train_network = get_method(config.method, "value").implementation
        options = {} if config.method_config is None else {"config": config.method_config}
        problem = replace(problem, lam_scale=scale).normalize_reward()
        network = train_network(problem, generator, config.step_multiplier, **options)
        lam_range = tuple(float(f"{lam * scale:.6g}") for lam in network.config.lam_range)
        network.config = replace(
            network.config, lam_range=lam_range, reward_offset=offset, reward_span=scale
        )
        return network


@torch.no_grad()
def _estimate_lam_scale(
    model: Model, problem: AlignmentProblem, config: ValueStageConfig, device: torch.device
) -> float:
    """The λ at which the optimal control moves samples by about their own standard deviation.

    In 2-D the view contains all of the reward, and this is its span. In other spaces a class covers
    a small part of the span, and this is the reward's standard deviation over a class's samples.
    """
    reward = model.reward
    if model.data.space.supports_grid:
        return reward.span
    x0 = model.sample_noise(config.lam_scale_sample_count, 0).to(device)
    samples = (integrate_ode(problem.bind_flow(label), x0).x for label in problem.labels)
    reward_std = float(torch.stack([reward(x).std() for x in samples]).mean())
    return round_up_scale(max(reward_std, reward.span / config.max_span_to_lam_scale))
