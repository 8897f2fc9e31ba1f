"""Identifiers that are also stored data. If one changes, saved models no longer load or resume."""

import json
from functools import cache

import pytest
from safetensors.torch import load_file

from smallfm import Pipeline, hub
from smallfm.data import shapes
from smallfm.data.units import Units
from smallfm.model.storage import get_networks, write_model
from smallfm.rewards.pixels import PixelReward, PixelRule
from smallfm.rewards.unsaved import RewardSignature, UnsavedReward
from smallfm.training.settings import Settings
from smallfm.training.stages.sequence import MODEL_STAGES
from tests.support.helpers import FORMAT_1

DIRECTORIES = {"spiral": hub.BUNDLED, "fashion": hub.FASHION, "format-1": FORMAT_1}
FINGERPRINTS = {
    "spiral": {
        "data": "44a9586a08023e7f",
        "reward": "fccf8700900f874b",
        "base": "1c077efa20219aa2",
        "conditional": "44a533d907f33e5c",
        "value": "263c0d8dcb6ea186",
    },
    "fashion": {
        "data": "20daaa7796db36c5",
        "reward": "21723af12ad43684",
        "base": "7bf4c307db1d4fb5",
        "conditional": "0c3e9a617b12bdb8",
        "value": "77dddfc1de877d48",
        "decoder": "e11c3be69719dfac",
    },
    "format-1": {
        "data": "c29eabb3a627fced",
        "reward": "376d73cd0b2ff158",
        "base": "21c82d32b410ea93",
        "conditional": "59a17b6d26cdbe6b",
        "value": "fbed51aae541c93b",
        "distilled": "cc670fc465e64da5",
    },
}
FORMAT_KEYS = {"format", "format_version"}
MODEL_KEYS = FORMAT_KEYS | {"name", "is_spiral", "classes", "units", "reward", "training"}
NETWORK_KEYS = FORMAT_KEYS | {"dim", "classes", "shape", "trained_for"}
VALUE_KEYS = {"method", "lam_range", "reward_offset", "reward_span"}
FOURIER_KEYS = {"waves", "wave_scale", "time_waves", "fade"}
SHAPE_KEYS = FOURIER_KEYS | {"widths", "activation", "embedding", "labelled_layers"}


@cache
def load_pinned_model(name):
    return Pipeline.from_pretrained(DIRECTORIES[name]).model


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def list_layer_keys(*layers):
    return {f"{layer}.{parameter}" for layer in layers for parameter in ("weight", "bias")}


def list_perceptron_keys(prefix, layer_count, is_conditional=False):
    keys = {"features.omega", *list_layer_keys(*(f"layers.{k}" for k in range(layer_count)))}
    if is_conditional:
        keys |= {"embedding", "shift"}
    return {f"{prefix}.{key}" for key in keys}


def list_expert_keys(expert_count, layer_count):
    experts = (list_perceptron_keys(f"experts.{k}", layer_count) for k in range(expert_count))
    return set().union(*experts)


@pytest.fixture(scope="module")
def rewritten(tmp_path_factory):
    """Each model, written again by the current code."""
    directories = {name: tmp_path_factory.mktemp(name) for name in DIRECTORIES}
    for name, directory in directories.items():
        write_model(load_pinned_model(name), directory)
    return directories


@pytest.mark.parametrize("name", DIRECTORIES)
def test_fingerprints_of_saved_models(name):
    model = load_pinned_model(name)
    parts = {"data": model.data, "reward": model.reward}
    parts |= get_networks(model) | model.data.space.networks
    assert {key: part.compute_fingerprint() for key, part in parts.items()} == FINGERPRINTS[name]


def test_fingerprints_of_built_in_datasets():
    assert {name: create().compute_fingerprint() for name, create in shapes.SHAPES.items()} == {
        "spiral": "44a9586a08023e7f",
        "moons": "3f9be239723c1dc5",
        "gaussians": "1b71d069786c5ab9",
        "checkerboard": "03c7b0ac59c2c69c",
    }


def test_units_repr_which_is_hashed_into_dataset_fingerprints():
    assert repr(Units((1.0, 2.0), (3.0, 4.0))) == "Units(centre=(1.0, 2.0), scale=(3.0, 4.0))"


def test_fingerprint_of_likeness_reward():
    decoder = load_pinned_model("fashion").data.decoder
    reward = PixelReward(PixelRule("likeness", (0.25,) * 32), decoder)
    assert reward.compute_fingerprint() == "169fcf491e2aa245"


def test_fingerprint_of_unsaved_reward():
    reward = UnsavedReward(RewardSignature(bounds=(0.0, 1.0), values=(0.25, 0.5)))
    assert reward.compute_fingerprint() == "ab2a21ab5e1262d5"


@pytest.mark.parametrize(
    ("name", "optional_keys", "tag", "reward_keys"),
    [
        ("spiral", {"reward_type", "credit"}, "bumps", {"bumps", "saturated"}),
        ("fashion", {"reward_type", "credit"}, "pixels", {"rule", "model"}),
        ("format-1", {"reward_type"}, "table", set()),
    ],
)
def test_model_config_keys(rewritten, name, optional_keys, tag, reward_keys):
    config = read_json(rewritten[name] / "config.json")
    assert config.keys() == MODEL_KEYS | optional_keys
    assert (config["format"], config["format_version"]) == ("smallfm", 1)
    assert config["units"].keys() == {"centre", "scale"}
    assert (config["reward_type"], set(config["reward"] or ())) == (tag, reward_keys)


@pytest.mark.parametrize(
    ("name", "stage", "extra_keys"),
    [
        ("spiral", "base", {"distilled_lam"}),
        ("spiral", "conditional", {"distilled_lam"}),
        ("spiral", "value", VALUE_KEYS),
        ("format-1", "distilled", {"distilled_lam"}),
        ("fashion", "value", VALUE_KEYS | {"potential"}),
        ("fashion", "decoder", {"channels", "height", "width", "hidden", "maps"}),
    ],
)
def test_network_config_keys(rewritten, name, stage, extra_keys):
    config = read_json(rewritten[name] / stage / "config.json")
    assert config.keys() == NETWORK_KEYS | extra_keys
    assert config["shape"].keys() == SHAPE_KEYS


DECODER_LAYERS = ("dense.0", "dense.1", "doublings.0", "doublings.1", "paint")
TENSOR_KEYS = {
    ("spiral", "data"): {"points", "labels"},
    ("spiral", "base/model"): list_perceptron_keys("perceptron", 4),
    ("spiral", "conditional/model"): list_perceptron_keys("perceptron", 4, True),
    ("spiral", "value/model"): list_expert_keys(8, 5),
    ("fashion", "base/model"): list_perceptron_keys("perceptron", 5),
    ("fashion", "conditional/model"): list_perceptron_keys("perceptron", 5, True),
    ("fashion", "value/model"): list_perceptron_keys("experts.0", 5, True),
    ("fashion", "decoder/model"): list_layer_keys(*DECODER_LAYERS),
    ("format-1", "reward"): {"values"},
    ("format-1", "value/model"): list_expert_keys(3, 3),
    ("format-1", "distilled/model"): list_perceptron_keys("perceptron", 3, True),
}


@pytest.mark.parametrize(("name", "stem"), TENSOR_KEYS)
def test_safetensors_keys(rewritten, name, stem):
    assert load_file(rewritten[name] / f"{stem}.safetensors").keys() == TENSOR_KEYS[name, stem]


@pytest.mark.parametrize(
    ("stage", "stage_settings"),
    [
        ("base", {"recipe": "default"}),
        ("conditional", {"recipe": "default", "dropout": None}),
        ("value", {"method": "grid"}),
        ("distilled", {"lam": 20.0}),
    ],
)
def test_history_settings_which_are_compared_on_resuming(stage, stage_settings):
    expected = {"seed": 0, "quick": True} | stage_settings
    history = get_networks(load_pinned_model("format-1"))[stage].history
    assert history.keys() == {"loss", "settings", "command"}
    assert history["settings"] == expected
    assert MODEL_STAGES[stage].select_settings(Settings(**expected)) == expected
