"""Loading and saving model directories."""

import json
import math
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from smallfm import BaseFlow, ConditionalFlow, Pipeline, PointFlow, ValueNet, hub
from smallfm.data.spiral import create_spiral
from smallfm.flow.noise import sample_normal
from tests.support.helpers import FORMAT_1, edit_json, expect_error, read_visible_files

FLOW_WEIGHTS = "conditional/model.safetensors"
BIAS = "perceptron.layers.0.bias"


def remove_optional_keys(directory):
    """Rewrite config.json as versions without reward tags and credits wrote it."""
    config = hub.read_json(directory / hub.CONFIG)
    del config["reward_type"], config["credit"]
    hub.write_json(directory / hub.CONFIG, config)


def test_format_1_directory_reproduces_its_recorded_samples():
    pipe = Pipeline.from_pretrained(FORMAT_1)
    recorded = json.loads(FORMAT_1.with_name("format-1-samples.json").read_text(encoding="utf-8"))
    assert pipe.classes == recorded["classes"]
    for case in recorded["runs"]:
        run = pipe.sample(**case["arguments"])
        for name in ("points", "reward", "energy"):
            assert_close(getattr(run, name), torch.tensor(case[name]), atol=2e-3, rtol=1e-3)
    values = pipe.value(torch.tensor(recorded["runs"][0]["points"]), 0.5, 0, 20.0)
    assert_close(values, torch.tensor(recorded["values"]), atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("source", [hub.BUNDLED, hub.FASHION, FORMAT_1], ids=lambda path: path.name)
def test_load_and_save_reproduces_every_file(source, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for _ in range(2):
        Pipeline.from_pretrained(source).save_pretrained(tmp_path)
    assert read_visible_files(tmp_path) == read_visible_files(source) | {"notes.txt": b"mine"}


@pytest.mark.parametrize("source", [hub.BUNDLED, hub.FASHION], ids=lambda path: path.name)
def test_untagged_directory_loads_and_keeps_its_card_when_saved(source, tmp_path):
    directory = shutil.copytree(source, tmp_path / "untagged")
    remove_optional_keys(directory)
    Pipeline.from_pretrained(directory).save_pretrained(tmp_path / "copy")
    assert read_visible_files(tmp_path / "copy") == read_visible_files(directory)


def test_credit_is_saved_and_loaded(pipe, tmp_path):
    Pipeline.from_model(replace(pipe.model, credit="Data by Größe.")).save_pretrained(tmp_path)
    assert Pipeline.from_pretrained(tmp_path).model.credit == "Data by Größe."


def test_spiral_directory_without_a_credit_gets_that_of_the_spiral(model_directory):
    remove_optional_keys(model_directory)
    credit = Pipeline.from_pretrained(model_directory).model.credit
    assert credit == create_spiral().distribution.credit != ""


def test_fashion_directory_credits_its_dataset():
    credit = Pipeline.from_pretrained(hub.FASHION).model.credit
    assert "Zalando" in credit
    assert credit in (hub.FASHION / hub.CARD).read_text(encoding="utf-8")


def test_card_is_not_saved_with_changed_weights(tmp_path):
    pipe = Pipeline.from_pretrained()
    pipe.model.base.perceptron.layers[0].bias.add_(1)
    pipe.save_pretrained(tmp_path)
    assert not (tmp_path / hub.CARD).exists()


@pytest.mark.parametrize("network_type", [BaseFlow, ConditionalFlow, ValueNet])
def test_network_loads_and_saves_alone(network_type, tmp_path):
    network = network_type.from_pretrained()
    network.save_pretrained(tmp_path)
    arguments = (sample_normal(4, 2, 0), 0.5, 3, 1.0)[: 4 if network_type is ValueNet else 3]
    assert torch.equal(network_type.from_pretrained(tmp_path)(*arguments), network(*arguments))
    assert all(parameter.requires_grad for parameter in network.parameters())


def test_loaded_pipeline_holds_the_public_network_classes(pipe):
    networks = (pipe.model.base, pipe.model.flow, pipe.model.value_network)
    assert tuple(map(type, networks)) == (BaseFlow, ConditionalFlow, ValueNet)


def test_save_does_not_overwrite_a_foreign_readme(pipe, tmp_path):
    (tmp_path / "README.md").write_text("my project")
    with expect_error("Cannot overwrite .*README.md"):
        pipe.save_pretrained(tmp_path)
    assert read_visible_files(tmp_path) == {"README.md": b"my project"}


def test_save_rejects_a_flow_that_is_not_a_network(pipe, tmp_path):
    data = pipe.model.data
    with expect_error("Only networks can be saved"):
        Pipeline(data, pipe.model.reward, PointFlow(data)).save_pretrained(tmp_path / "new")
    assert read_visible_files(tmp_path) == {}


def test_directory_without_value_network_samples_only_without_control(model_directory):
    shutil.rmtree(model_directory / "value")
    pipe = Pipeline.from_pretrained(model_directory)
    assert pipe.sample(3, 1).points.shape == (3, 2)
    with expect_error("value network .* not trained yet"):
        pipe.sample(3, lam=1.0)
    with expect_error("has no value network"):
        ValueNet.from_pretrained(model_directory)


def test_directory_without_conditional_flow_names_the_missing_stage(model_directory):
    for stage in ("value", "conditional"):
        shutil.rmtree(model_directory / stage)
    with expect_error("conditional flow .* not trained yet"):
        Pipeline.from_pretrained(model_directory).sample(3)


def test_environment_variable_selects_the_default_source(model_directory, monkeypatch):
    monkeypatch.setenv("SMALLFM_MODEL", str(model_directory))
    assert "model:" in repr(Pipeline.from_pretrained())


def test_invalid_environment_variable_has_no_fallback(tmp_path, monkeypatch):
    monkeypatch.setenv("SMALLFM_MODEL", str(tmp_path / "typo"))
    with expect_error("typo does not exist"):
        Pipeline.from_pretrained()


def delete_file(name):
    return lambda directory: (directory / name).unlink()


def overwrite_file(name, text):
    return lambda directory: (directory / name).write_text(text)


def truncate_file(name):
    return lambda directory: (directory / name).write_bytes((directory / name).read_bytes()[:-100])


def mutate_config(stage, mutate):
    return lambda directory: edit_json(directory / stage / "config.json", mutate)


def set_config(stage, **values):
    return mutate_config(stage, lambda config: config.update(values))


def set_widths(stage, widths):
    return mutate_config(stage, lambda config: config["shape"].update(widths=widths))


def mutate_flow_weights(mutate):
    def corrupt(directory):
        tensors = load_file(directory / FLOW_WEIGHTS)
        mutate(tensors)
        save_file(tensors, directory / FLOW_WEIGHTS)

    return corrupt


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (delete_file("config.json"), "not a smallfm model"),
        (overwrite_file("config.json", '{"model_type": "gpt2"}'), "not a smallfm model"),
        (delete_file("value/config.json"), "config.json is missing"),
        (delete_file(FLOW_WEIGHTS), "model.safetensors is missing"),
        (delete_file("data.safetensors"), "data.safetensors is missing"),
        (truncate_file(FLOW_WEIGHTS), "truncated"),
        (overwrite_file(FLOW_WEIGHTS, "version https://git-lfs.github.com/spec/v1"), "LFS pointer"),
        (truncate_file("config.json"), "truncated"),
        (set_config("", format_version=2), "version 2.*upgrade"),
        (set_config("value", format_version=2), "version 2.*upgrade"),
        (mutate_config("", lambda config: config["classes"].pop()), "does not fit the classes"),
        (set_config("", classes=["a"] * 7), "classes has a duplicate"),
        (set_config("", units=None), "not a valid config"),
        (set_config("", training=3), "not a valid config"),
        (set_config("", credit=3), "not a valid config: credit"),
        (set_config("", reward_type="neural"), "reward_type .* one of bumps, .*'neural'"),
        (set_config("", reward_type="table"), "not a valid config: reward"),
        (
            set_config("", reward_type="pixels", reward={"rule": "symmetry", "model": []}),
            "pixels reward .* does not fit",
        ),
        (mutate_config("", lambda config: config["reward"].pop("saturated")), "is missing"),
        (mutate_config("", lambda config: config["units"].update(scale=[0, 1])), "scale"),
        (mutate_config("", lambda config: config["reward"]["bumps"].pop()), "for another reward"),
        (mutate_config("base", lambda config: config["shape"].pop("fade")), "'fade' is missing"),
        (set_config("base", code="x"), "'code' is unknown"),
        (set_widths("base", [128, 64, 128]), "does not fit its weights"),
        (set_widths("value", [2**14] * 32), "does not fit its weights"),
        (set_widths("value", [10**12] * 4), "width"),
        (set_config("value", classes=10**9), "classes"),
        (set_config("value", trained_for=7), "not a valid config"),
        (mutate_flow_weights(lambda tensors: tensors.pop(BIAS)), "does not fit its weights"),
        (mutate_flow_weights(lambda tensors: tensors[BIAS].fill_(math.nan)), "non-finite"),
        (mutate_flow_weights(lambda tensors: tensors[BIAS].add_(1e-3)), "trained for another flow"),
    ],
)
def test_corrupt_directory_is_rejected_with_its_cause(model_directory, corrupt, message):
    corrupt(model_directory)
    with expect_error(message):
        Pipeline.from_pretrained(model_directory)
