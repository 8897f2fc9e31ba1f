"""The stages' seeds, stored settings, devices and artifacts."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from PIL import Image
from torch.testing import assert_close

from smallfm import ConditionalFlow, Pipeline, evaluate, from_arrays, hub
from smallfm.core.registry import list_methods
from smallfm.core.validation import MAX_SEED
from smallfm.flow.noise import sample_normal
from smallfm.flow.ode import integrate_ode
from smallfm.model.off_class import measure_off_class_rates
from smallfm.model.storage import attach_network
from smallfm.scenes.theme import CLASS_COLOURS, to_rgb255
from smallfm.training import cli, dropout_sweep, train
from smallfm.training.loop import Schedule
from smallfm.training.settings import RECIPE_NAMES, Settings
from smallfm.training.soap import SOAP
from smallfm.training.stages.distillation import DistillationConfig
from smallfm.training.stages.flows import RECIPES
from smallfm.training.stages.sequence import MODEL_STAGES, train_stage
from smallfm.training.stages.value import ValueStageConfig
from tests.support.helpers import run_command, run_python
from tests.support.training import METHOD_CONFIGS, minimize_training


def measure_retained_gain(model, student, particle_count):
    """The distilled flow's gain in reward, as a fraction of the control's."""
    pipe = Pipeline.from_model(attach_network(model, "distilled", student))

    def sum_rewards(**steering):
        runs = (pipe.sample(particle_count, label, **steering) for label in model.data.all_labels)
        return sum(float(run.reward.mean()) for run in runs)

    uncontrolled, controlled = sum_rewards(), sum_rewards(lam=student.config.distilled_lam)
    return (sum_rewards(stage="distilled") - uncontrolled) / (controlled - uncontrolled)


def test_every_stored_stage_and_named_recipe_is_implemented():
    assert list(MODEL_STAGES) == list(hub.STAGES)
    assert tuple(RECIPES) == RECIPE_NAMES


@given(st.integers(0, MAX_SEED), st.integers(0, 31), st.sampled_from(list(MODEL_STAGES.values())))
def test_every_bit_of_a_seed_reaches_the_generator(seed, bit, stage):
    first, second = (stage.derive_seed(value) for value in (seed, seed ^ 1 << bit))
    assert first != second
    assert max(first, second) <= MAX_SEED


def test_small_seeds_keep_the_streams_that_trained_the_bundled_models():
    assert [stage.derive_seed(5) for stage in MODEL_STAGES.values()] == [20, 21, 22, 23]


def test_the_settings_keep_their_keys_in_history_json():
    settings = Settings(seed=7, dropout=0.5, method="vgg_flow", lam=2.0)
    common = {"seed": 7, "quick": False}
    assert {name: stage.select_settings(settings) for name, stage in MODEL_STAGES.items()} == {
        "base": common | {"recipe": "default"},
        "conditional": common | {"recipe": "default", "dropout": 0.5},
        "value": common | {"method": "vgg-flow"},
        "distilled": common | {"lam": 2.0},
    }


def test_the_value_stage_learns_v_in_the_rewards_own_units(monkeypatch, tmp_path):
    def compute_reward(points):
        return 300 + 45 * (points[:, 0] / 2).sin()

    minimize_training(monkeypatch)
    data = from_arrays(3 * sample_normal(100, 2, 0))
    model = train(tmp_path, data, compute_reward, stages=["base", "conditional"], quick=True).model
    grid_config = replace(
        METHOD_CONFIGS["grid"],
        regression_schedule=Schedule(10_000, 1.3e-2, optimizer=SOAP),
        value_weight=10,
    )
    network = train_stage(model, "value", Settings(), ValueStageConfig("grid", 0.001, grid_config))
    pipe = Pipeline.from_model(attach_network(model, "value", network))
    points = torch.tensor([[-3.0, 1.0], [0.0, 0.0], [3.0, -2.0]])
    assert_close(pipe.value(points, 1.0, None, 100), -compute_reward(points), atol=8, rtol=0)


def test_a_distilled_flow_loads_as_a_conditional_flow(monkeypatch, model_directory):
    minimize_training(monkeypatch)
    assert run_command(cli.main, "distil", model_directory, "--lam", 0.5, "--quick") is None
    flow = ConditionalFlow.from_pretrained(model_directory, subfolder="distilled")
    assert flow.config.distilled_lam == 0.5
    run = Pipeline.from_pretrained(model_directory).sample(6, 2, stage="distilled")
    assert_close(run.points, integrate_ode(lambda x, t: flow(x, t, 2), sample_normal(6, 2, 0)).x)


def test_a_short_distillation_retains_most_of_the_gain(pipe):
    config = DistillationConfig(
        lam=0.3, step_multiplier=0.03, batch_size=256, particle_count=64, solver_steps=12
    )
    student = train_stage(pipe.model, "distilled", Settings(), config)
    assert 0.6 <= measure_retained_gain(pipe.model, student, 64) <= 1.2


@pytest.mark.integration
def test_the_dropout_sweep_plots_each_rates_classes_above_its_null_label(tmp_path, monkeypatch):
    rates = []

    def record_and_train(model, stage, settings):
        config = MODEL_STAGES[stage].create_config(settings)
        rates.append(config.dropout)
        return train_stage(model, stage, settings, replace(config, step_multiplier=0.002))

    monkeypatch.setattr(dropout_sweep, "train_stage", record_and_train)
    assert run_command(cli.main, "dropout", tmp_path / "sweep.png", "--quick") is None
    assert rates[1:] == [0, 0.2, 0.4, 0.6, 0.8, 1]
    pixels = np.array(Image.open(tmp_path / "sweep.png").convert("RGB"))
    assert pixels.shape == (820, 2100, 3)
    expected_by_row = (CLASS_COLOURS[:7], CLASS_COLOURS[7:])
    for row, expected in zip(np.split(pixels, 2), expected_by_row, strict=True):
        for panel in np.split(row, 6, axis=1):
            counts = {c: (panel == to_rgb255(c)).all(axis=2).sum() for c in CLASS_COLOURS}
            assert {colour for colour, count in counts.items() if count > 80} == set(expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("dim", [2, 3, 12])
def test_every_stage_and_method_trains_on_a_gpu(reduced_training_steps, tmp_path, dim):
    data, options = from_arrays(sample_normal(120, dim, 0), [0, 1] * 60), {"device": "cuda"}
    pipe = train(tmp_path, data, lambda x: x[:, 0].tanh(), quick=True, **options)
    for method in list_methods("value"):
        if method != "grid":
            network = train_stage(
                pipe.model, "value", Settings(quick=True, method=method, **options)
            )
            assert next(network.parameters()).is_cpu
    settings = Settings(quick=True, lam=pipe.lam_range[1], **options)
    assert next(train_stage(pipe.model, "distilled", settings).parameters()).is_cpu
    assert next(pipe.model.flow.parameters()).is_cpu


@pytest.mark.slow
def test_a_full_training_meets_the_accuracy_targets(tmp_path):
    run_python("-m", "smallfm.training", "all", tmp_path)
    pipe = Pipeline.from_pretrained(tmp_path)
    rates = measure_off_class_rates(pipe.model)
    assert rates["classes"] <= 0.006
    assert max(rates["null"], rates["base"]) <= 0.015
    assert min(evaluate(pipe).captured.values()) >= 0.97


@pytest.mark.slow
def test_a_full_distillation_retains_the_gain(pipe):
    student = train_stage(pipe.model, "distilled", Settings())
    assert measure_retained_gain(pipe.model, student, 2_000) >= 0.95
