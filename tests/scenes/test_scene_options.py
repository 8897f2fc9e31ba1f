"""Each option of a scene is validated, and either changes the figure or is rejected."""

import math
from dataclasses import fields

import numpy as np
import pytest
import torch

from smallfm import SmallFMError
from smallfm.player.bundles import pack_scene
from smallfm.scenes import grids
from smallfm.scenes.scene import LAYOUTS, Scene
from smallfm.scenes.simulator import Simulator
from smallfm.scenes.validation import validate_scene
from tests.support.helpers import expect_error

REQUIRED_OPTIONS = {
    "soft": {"alpha": 0.3},
    "messages": {"alpha": 0.3},
    "rescaled": {"lam": 2},
    "versus": {"lam": 9, "versus": "reward-gradient"},
}
CHANGED_OPTIONS = {
    "label": 5,
    "lam": 3,
    "alpha": 0.5,
    "stage": "base",
    "guidance": 2,
    "rescale": True,
    "seed": 1,
    "particles": 70,
    "versus": "denoised",
    "arrows": "none",
    "background": "none",
    "trails": True,
    "title": "A",
    "text_scale": 1.2,
    "dot_size": 2,
    "arrow_density": 0.5,
    "follow": 3,
    "size": (400, 300),
}
RENDERER_OPTIONS = {"layout", "theme", "colours", "frames", "duration", "hold", "time"}
REJECTED_OPTIONS = {
    "single": "guidance rescale versus",
    "pair": "guidance rescale versus",
    "grid": "label stage rescale versus",
    "sweep": "lam alpha stage guidance rescale versus arrows trails arrow_density follow",
    "pretrained": "label lam alpha stage guidance rescale versus background",
    "conditional": "lam alpha guidance rescale versus background",
    "versus": "alpha stage guidance rescale",
    "rescaled": "alpha stage guidance rescale versus",
    "soft": "guidance rescale versus",
    "messages": "lam guidance rescale versus background",
}


@pytest.fixture(scope="module")
def simulator(pipe):
    return Simulator(pipe.model, 256)


def create_scene(layout, **options):
    defaults = {"layout": layout, "particles": 64, "frames": 2}
    return Scene(**defaults | REQUIRED_OPTIONS.get(layout, {}) | options)


def test_option_tables_cover_every_field_and_point_layout():
    assert CHANGED_OPTIONS.keys() | RENDERER_OPTIONS == {field.name for field in fields(Scene)}
    assert REJECTED_OPTIONS.keys() == LAYOUTS.keys() - {"images"}


@pytest.mark.parametrize("layout", REJECTED_OPTIONS)
def test_layout_rejects_exactly_its_unsupported_options(simulator, layout):
    validate_scene(simulator, create_scene(layout), "animation")
    error_keys = {}
    for name, value in CHANGED_OPTIONS.items():
        try:
            validate_scene(simulator, create_scene(layout, **{name: value}), "animation")
        except SmallFMError as error:
            error_keys[name] = error.key
    assert error_keys == {name: name for name in REJECTED_OPTIONS[layout].split()}


@pytest.mark.parametrize(
    "layout",
    [
        pytest.param(layout, marks=pytest.mark.integration) if layout == "grid" else layout
        for layout in REJECTED_OPTIONS
    ],
)
def test_every_supported_option_changes_the_figure(simulator, layout, monkeypatch):
    monkeypatch.setattr(grids, "ANIMATED_GRID_SIZE", 8)
    default_hash = pack_scene(simulator, create_scene(layout)).root
    for name, value in CHANGED_OPTIONS.items():
        if name not in REJECTED_OPTIONS[layout].split():
            scene = create_scene(layout, **{name: value})
            assert pack_scene(simulator, scene).root != default_hash, name


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("particles", 0, "particles must be .* from 1 to 100,000, not 0"),
        ("particles", None, "particles must be .* not None"),
        ("seed", True, "seed must be .* not True"),
        ("hold", math.nan, "hold must be .* from 0 to 300, not nan"),
        ("lam", [1, -1], "lam must be .* not -1"),
        ("lam", [1] * 13, "values of lam must be .* from 1 to 12, not 13"),
        ("layout", "row", "layout must be one of single, .* not 'row'"),
        ("size", "big", "size must be .*WIDTHxHEIGHT.* not 'big'"),
        ("versus", 3, "versus must be a name .* not 3"),
        ("title", 3, "title must be a string .* not 3"),
        ("colours", ["red"], r"colours must map roles to colours, not \['red'\]"),
        ("follow", 512, "follow must be .* from 0 to 511, not 512"),
    ],
)
def test_invalid_field_error_names_the_field_and_its_value(name, value, message):
    with expect_error(message) as error:
        Scene(**{name: value})
    assert error.value.key == name


def test_fields_are_normalized_to_hashable_python_values():
    scene = Scene(lam=np.array([1, 2]), seed=torch.tensor(3), size="96x64", colours={"ink": "red"})
    assert {scene} == {Scene(lam=(1.0, 2.0), seed=3, size=(96, 64), colours=(("ink", "red"),))}
