"""Small configs for tests of what happens around training."""

from dataclasses import replace
from functools import partial

from smallfm import hub
from smallfm.control.hjb import Grid
from smallfm.hub.checksum import append_checksum
from smallfm.training import run
from smallfm.training.methods.costates import CostateConfig
from smallfm.training.methods.grid import GridConfig
from smallfm.training.methods.rollout import RolloutConfig
from smallfm.training.methods.vgg_flow import VGGFlowConfig
from smallfm.training.publishing.card import CardConfig, write_card
from smallfm.training.stages.stage import Stage

STEP_MULTIPLIERS = {
    "autoencoder": 0.01,
    "base": 0.015,
    "conditional": 0.015,
    "value": 0.004,
    "distilled": 0.004,
}
METHOD_CONFIGS = {
    "grid": GridConfig(
        coarse_grid=Grid(32, 24, 6), particles_per_lam=128, batch_size=128, ascent_batch_size=16
    ),
    "rollout": RolloutConfig(
        regression_batch_size=256,
        ascent_batch_size=32,
        costates=CostateConfig(matching_batch_size=128, ascent_batch_size=32),
    ),
    "vgg-flow": VGGFlowConfig(particle_count=32),
}
CARD_CONFIG = CardConfig(
    off_class_particle_count=100,
    relative_lams=(1.0,),
    total_particle_count=1,
    preview_frame_count=2,
)


def create_reduced_config(stage, settings, step_fraction=1.0):
    step_multiplier = step_fraction * STEP_MULTIPLIERS[stage.name]
    config = replace(stage.create_config(settings), step_multiplier=step_multiplier)
    if stage.name == "value":
        return replace(config, method_config=METHOD_CONFIGS.get(settings.method))
    if stage.name == "distilled":
        return replace(config, particle_count=32, solver_steps=8)
    return config


def reduce_training_steps(monkeypatch, step_fraction=1.0):
    """Make `quick=True` and `--quick` take about a second, by passing small configs.

    A test that does not depend on the networks' quality can also lower `step_fraction`.
    """
    train = Stage.train

    def train_with_reduced_config(stage, inputs, settings, config=None):
        if config is None and settings.quick:
            config = create_reduced_config(stage, settings, step_fraction)
        return train(stage, inputs, settings, config)

    monkeypatch.setattr(Stage, "train", train_with_reduced_config)
    monkeypatch.setattr(run, "write_card", partial(write_card, config=CARD_CONFIG))


def minimize_training(monkeypatch):
    """Take only a few steps per stage, and write a card with no measurements or preview."""
    reduce_training_steps(monkeypatch, step_fraction=0.05)
    monkeypatch.setattr(run, "write_card", _write_placeholder_card)


def _write_placeholder_card(directory):
    (directory / hub.CARD).write_text(append_checksum("placeholder\n"), encoding="utf-8")
