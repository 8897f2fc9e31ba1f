"""Flow matching: the base flow, and then a copy of it that is fine-tuned on the labels.

Lipman et al., 2022: https://arxiv.org/abs/2210.02747
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

from torch import Generator, Tensor
from torch.nn import functional as F

from smallfm.data.dataset import Dataset
from smallfm.model.model import Model
from smallfm.networks.base import Network
from smallfm.networks.flows import BaseFlowNetwork, ConditionalFlowNetwork, FlowConfig
from smallfm.networks.perceptron import Architecture

from ..loop import Schedule, fit_module
from ..muon import Muon
from ..precision import use_mixed_precision
from ..randomness import create_module
from ..settings import Settings
from .batches import (
    Batch,
    BlurredBatchConfig,
    MixtureBatchConfig,
    iterate_blurred_batches,
    iterate_mixture_batches,
    iterate_standard_batches,
)
from .stage import ModelStage


@dataclass(frozen=True)
class FlowStageConfig:
    """Hyperparameters of one flow in 2-D. `dropout` is the rate at which labels are dropped.

    With `is_adaptive`, the batches have low-variance targets, and above 2-D the `high_dim_` fields
    apply. Without it, training is standard full-batch flow matching in any dimension.
    """

    schedule: Schedule
    dropout: float
    step_multiplier: float = 1.0
    architecture: Architecture = Architecture()
    classes_per_schedule: int = 16  # more classes get proportionally more steps
    is_adaptive: bool = True
    mixture_batches: MixtureBatchConfig = MixtureBatchConfig()
    high_dim_batches: BlurredBatchConfig = BlurredBatchConfig()
    high_dim_widths: tuple[int, ...] = (256,) * 4
    high_dim_step_multiplier: float = 1.0
    high_dim_row_exponent: float = 0.2  # fewer rows get fewer steps, against memorization
    high_dim_fourier_exponent: float = 1.5  # of 2 / dim, which scales the frequencies
    max_fourier_dim: int = 8


class FlowRecipe(NamedTuple):
    """The configs of the two flow stages, which must share an architecture."""

    base: FlowStageConfig
    conditional: FlowStageConfig


_ARTICLE_CONFIG = FlowStageConfig(
    Schedule(15_000, 1e-2, final_learning_rate=1e-4, warmup_fraction=0),
    dropout=0.1,
    architecture=Architecture(
        (16, 128, 128, 128, 128, 16),
        "gelu",
        fourier_count=0,
        time_frequency_count=1,
        embedding=4,
        labelled_layers=1,
    ),
    is_adaptive=False,
)
RECIPES = {
    "default": FlowRecipe(
        FlowStageConfig(Schedule(3_000, 8e-3), dropout=1.0, high_dim_step_multiplier=0.15),
        FlowStageConfig(Schedule(8_000, 8e-3), dropout=0.3, high_dim_step_multiplier=0.4),
    ),
    "article": FlowRecipe(replace(_ARTICLE_CONFIG, dropout=1.0), _ARTICLE_CONFIG),
}


class BaseFlowStage(ModelStage[FlowStageConfig]):
    """A flow from noise to all the points."""

    name = "base"
    seed_offset = 0
    setting_names = ("recipe",)
    quick_step_multiplier = 0.3

    def create_config(self, settings: Settings) -> FlowStageConfig:
        config = RECIPES[settings.recipe].base
        return replace(config, step_multiplier=self.select_step_multiplier(settings))

    def fit(self, model: Model, config: FlowStageConfig, generator: Generator) -> Network:
        data = model.data
        flow_config = FlowConfig(dim=data.dim, shape=_select_architecture(data, config))
        flow = create_module(lambda: BaseFlowNetwork(flow_config), generator)
        return _fit_flow(flow, data, _select_schedule(data, config), config, generator)


class ConditionalFlowStage(ModelStage[FlowStageConfig]):
    """A copy of the base flow, fine-tuned with label dropout."""

    name = "conditional"
    seed_offset = 1
    setting_names = ("recipe", "dropout")
    quick_step_multiplier = 0.3

    def create_config(self, settings: Settings) -> FlowStageConfig:
        config = RECIPES[settings.recipe].conditional
        dropout = config.dropout if settings.dropout is None else settings.dropout
        step_multiplier = self.select_step_multiplier(settings)
        return replace(config, dropout=dropout, step_multiplier=step_multiplier)

    def fit(self, model: Model, config: FlowStageConfig, generator: Generator) -> Network:
        data, base, class_count = model.data, model.get_part("base"), len(model.data.classes)
        flow = create_module(lambda: ConditionalFlowNetwork.from_base(base, class_count), generator)
        class_multiplier = max(1, class_count / config.classes_per_schedule)
        schedule = _select_schedule(data, config).scale_steps(class_multiplier)
        return _fit_flow(flow, data, schedule, config, generator)


def _uses_high_dim_fields(data: Dataset, config: FlowStageConfig) -> bool:
    return config.is_adaptive and data.space.is_high_dimensional


def _select_architecture(data: Dataset, config: FlowStageConfig) -> Architecture:
    architecture = config.architecture
    if not _uses_high_dim_fields(data, config):
        return architecture
    # Fourier features cover a space more sparsely as it gains dimensions, and roughen the flow.
    frequency_factor = (2 / data.dim) ** config.high_dim_fourier_exponent
    return replace(
        architecture,
        widths=config.high_dim_widths,
        labelled_layers=len(config.high_dim_widths),
        fourier_count=architecture.fourier_count if data.dim <= config.max_fourier_dim else 0,
        fourier_scale=architecture.fourier_scale * frequency_factor,
    )


def _select_schedule(data: Dataset, config: FlowStageConfig) -> Schedule:
    schedule = config.schedule.scale_steps(config.step_multiplier)
    if not _uses_high_dim_fields(data, config):
        return schedule
    multiplier = config.high_dim_step_multiplier
    # A short training interpolates between few rows. Interpolated latents decode to blurry images.
    if not data.space.has_images:
        row_fraction = min(len(data.points) / config.high_dim_batches.large_row_count, 1)
        multiplier *= row_fraction**config.high_dim_row_exponent
    return replace(schedule.scale_steps(multiplier), optimizer=Muon)


def _select_batches(
    data: Dataset, config: FlowStageConfig, generator: Generator
) -> Iterator[Batch]:
    if _uses_high_dim_fields(data, config):
        return iterate_blurred_batches(data, config.dropout, generator, config.high_dim_batches)
    if config.is_adaptive:
        return iterate_mixture_batches(data, config.dropout, generator, config.mixture_batches)
    return iterate_standard_batches(data, config.dropout, generator)


def _fit_flow(
    flow: Network, data: Dataset, schedule: Schedule, config: FlowStageConfig, generator: Generator
) -> Network:
    batches = _select_batches(data, config, generator)

    def compute_loss() -> Tensor:
        x, t, label, target = next(batches)
        with use_mixed_precision() if _uses_high_dim_fields(data, config) else nullcontext():
            return F.mse_loss(flow(x, t, label), target)

    flow.history = {"loss": fit_module(f"{flow.stage} flow", flow, compute_loss, schedule)}
    return flow
