"""Figures that show several entries side by side."""

import pytest

from smallfm.render import animate

BASELINES = ["denoised", "reward-gradient"]


def render_png(entries, path, **scene):
    return animate(entries, path, label=3, lam=10, particles=64, **scene).read_bytes()


@pytest.fixture(scope="module")
def entries(pipe):
    return {name: pipe.with_rival(name) for name in BASELINES}


@pytest.fixture(scope="module")
def entries_png(entries, tmp_path_factory):
    return render_png(entries, tmp_path_factory.mktemp("entries") / "figure.png")


def test_each_panel_shows_its_own_entry(entries, entries_png, tmp_path):
    duplicated = entries | {"reward-gradient": entries["denoised"]}
    assert render_png(duplicated, tmp_path / "figure.png") != entries_png


def test_versus_selects_entries_by_name(pipe, entries, entries_png, tmp_path):
    png = render_png({"first": pipe, **entries}, tmp_path / "figure.png", versus=BASELINES)
    assert png == entries_png
