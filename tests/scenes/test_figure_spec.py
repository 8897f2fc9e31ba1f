"""The content and the arrangement of a figure, before it is drawn."""

from dataclasses import replace

import numpy as np
import pytest

from smallfm.model.steering import Steering
from smallfm.scenes.arrangement import arrange_figure, arrange_for_width
from smallfm.scenes.layers import Arrows, Discs, get_text_at
from smallfm.scenes.layouts import build_figure
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import Simulator
from smallfm.scenes.text import measure_text_width


@pytest.fixture(scope="module")
def simulator(pipe):
    return Simulator(pipe.model)


@pytest.fixture(scope="module")
def clustered_spec(simulator):
    return build_figure(simulator, Scene(3, 0.2))


def test_discs_and_annotations_show_the_fraction_in_each_cluster(simulator, clustered_spec):
    (panel,) = clustered_spec.panels
    samples = simulator.simulate_run(Steering(3, 0.2), 512, 0).path[-1]
    (discs,) = (layer for layer in panel.layers if isinstance(layer, Discs))
    centres, areas = (discs.values[-1] - 0.5) * 2.4, discs.radii[-1] ** 2
    fractions = (np.linalg.norm(samples[:, None] - centres, axis=2) < 0.1).mean(axis=0)
    assert fractions.sum() > 0.95
    texts = [get_text_at(annotation.strings, 1) for annotation in panel.annotations]
    assert texts == [f"{fraction:.0%}" for fraction in fractions]
    assert areas / areas.sum() == pytest.approx(fractions / fractions.sum())


def test_arrows_fade_in_the_last_frame(clustered_spec):
    flow, control = (x for x in clustered_spec.panels[0].layers if isinstance(x, Arrows))
    for layer in (flow, control):
        assert clustered_spec.interpolate_array(layer.opacity, 0.5) == 1
        assert clustered_spec.interpolate_array(layer.opacity, 1) < 0.2


def test_reward_and_fractions_appear_only_in_the_last_frame(clustered_spec):
    (panel,) = clustered_spec.panels
    assert get_text_at(panel.note, 1).startswith("reward 0.5")
    for strings in (panel.note, panel.annotations[0].strings):
        assert get_text_at(strings, 0) == get_text_at(strings, 0.99) == ""


@pytest.mark.parametrize("layout", ["pretrained", "conditional"])
def test_layouts_before_alignment_omit_the_reward(simulator, layout):
    spec = build_figure(simulator, Scene(particles=64, layout=layout))
    assert [name for *_, name in spec.legend] == ["samples", "data", "flow"]
    for panel in spec.panels:
        assert panel.note == ("",)
        assert not panel.layers[0].values.any()


@pytest.mark.parametrize("panel_count", [1, 2, 3, 8, 65])
@pytest.mark.parametrize("size", [(64, 64), (1280, 720), (333, 1001)])
def test_panels_and_texts_lie_within_the_figure(simulator, panel_count, size):
    spec = build_figure(simulator, Scene(3, 1.0, particles=64, title="Wind " * 30))
    spec = replace(spec, panels=spec.panels * panel_count)
    for arrangement in (arrange_figure(spec, size), arrange_for_width(spec, 350, 12)):
        origins, (width, height) = np.array(arrangement.panel_origins), arrangement.size
        assert len(set(arrangement.panel_origins)) == panel_count
        assert origins.min() >= 0
        assert (origins + arrangement.panel_size <= arrangement.size).all()
        for item in arrangement.texts:
            text_width = item.size * measure_text_width(item.strings[-1])
            assert 0 <= item.x - item.align * text_width <= width - text_width
            assert 0 <= item.y <= height - 0.75 * item.size


def test_dollar_signs_are_not_parsed_as_mathtext():
    expected_width = sum(map(measure_text_width, "$a$"))
    assert measure_text_width("$a$") == pytest.approx(expected_width, rel=0.05)
