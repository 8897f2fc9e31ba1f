"""The stages that add a network to a model, in training order."""

from typing import Any

from smallfm.model.model import Model
from smallfm.networks.base import Network

from ..settings import Settings
from .distillation import DistillationStage
from .flows import BaseFlowStage, ConditionalFlowStage
from .stage import ModelStage
from .value import ValueStage

MODEL_STAGES: dict[str, ModelStage[Any]] = {
    stage.name: stage
    for stage in (BaseFlowStage(), ConditionalFlowStage(), ValueStage(), DistillationStage())
}


def train_stage(model: Model, stage: str, settings: Settings, config: Any = None) -> Network:
    """Train one network on top of the earlier ones. It is the same alone as in a whole run."""
    return MODEL_STAGES[stage].train(model, settings, config)
