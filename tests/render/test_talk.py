import dataclasses
import shutil
from importlib import metadata

import matplotlib
import pytest
from matplotlib import font_manager

from smallfm import cli
from smallfm.render import animate, encode, talk
from smallfm.render.talk_file import read_talk
from smallfm.scenes.scene import LAYOUTS
from smallfm.scenes.simulator import Simulator
from tests.support.helpers import FORMAT_1, ROOT, expect_error, read_visible_files, run_command

TALK = """
[defaults]
size = "320x180"
particles = 64
frames = 3
label = 3

[[picture]]
file = "lams.gif"
lam = [0.2, 2]
title = "What $wind$ costs"

[[picture]]
file = "stills/pair.png"
layout = "pair"
lam = 2
colours = { wind = "green" }

[[picture]]
file = "frames/%d.png"
layout = "pretrained"
"""
MINIMAL_TALK = '[[picture]]\nfile = "a.png"\nparticles = 8\nsize = "128x128"\n'


@pytest.fixture
def talk_path(tmp_path):
    (tmp_path / "talk.toml").write_text(TALK, encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "talk.toml"


@pytest.fixture
def minimal_talk_path(talk_path):
    """A talk whose one figure is up to date."""
    talk_path.write_text(MINIMAL_TALK)
    assert_redrawn_once(talk_path)
    return talk_path


def draw_talk(*arguments):
    return [path.name for path in talk(*arguments)]


def assert_redrawn_once(path):
    assert (talk(path), talk(path)) == ([path.with_name("a.png")], [])


def test_talk_command_matches_animate(talk_path, pipe, tmp_path):
    assert run_command(cli.main, "talk", talk_path) is None
    scene = {"size": (320, 180), "particles": 64, "label": 3, "colours": {"wind": "green"}}
    expected = animate(pipe, tmp_path / "expected.png", layout="pair", lam=2, **scene).read_bytes()
    assert (tmp_path / "stills" / "pair.png").read_bytes() == expected
    assert len(read_visible_files(tmp_path / "frames")) == 3


def test_figures_share_their_runs(talk_path, monkeypatch):
    runs, simulate = [], Simulator._simulate_run
    monkeypatch.setattr(
        Simulator, "_simulate_run", lambda *args: runs.append(args[1]) or simulate(*args)
    )
    talk(talk_path)
    assert len(runs) == len(set(runs)) == 4


def test_only_a_figure_with_changed_options_is_redrawn(talk_path):
    assert draw_talk(talk_path) == ["lams.gif", "pair.png", "%d.png"]
    assert draw_talk(talk_path) == []
    talk_path.write_text(TALK.replace("costs", "buys"))
    assert draw_talk(talk_path) == ["lams.gif"]


def test_missing_and_modified_outputs_are_redrawn(talk_path, tmp_path):
    talk(talk_path)
    (tmp_path / "frames" / "1.png").unlink()
    (tmp_path / "stills" / "pair.png").write_text("damaged")
    assert draw_talk(talk_path) == ["pair.png", "%d.png"]


def test_model_is_identified_by_content(minimal_talk_path, model_directory):
    assert draw_talk(minimal_talk_path, model_directory) == []
    assert draw_talk(minimal_talk_path, FORMAT_1) == ["a.png"]


def test_interrupted_talk_redraws_remaining_figures(talk_path, tmp_path, monkeypatch):
    talk(talk_path)
    changed_talk = TALK.replace("label = 3", "label = 5").replace("pretrained", "conditional")
    talk_path.write_text(changed_talk)
    old_still, write_scene = (tmp_path / "stills" / "pair.png").read_bytes(), encode.write_scene

    def write_first_figure_only(simulator, scene, path):
        if path.name != "lams.gif":
            raise KeyboardInterrupt
        write_scene(simulator, scene, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(encode, "write_scene", write_first_figure_only)
        talk(talk_path)
    assert draw_talk(talk_path) == ["pair.png", "%d.png"]
    assert (tmp_path / "stills" / "pair.png").read_bytes() != old_still
    assert talk(talk_path) == []


def test_player_and_still_are_both_recorded(talk_path):
    player = '[[picture]]\nfile = "a.html"\nlayout = "pretrained"\nparticles = 8\n'
    talk_path.write_text(player + MINIMAL_TALK)
    assert draw_talk(talk_path) == ["a.html", "a.png"]
    assert draw_talk(talk_path) == []


def test_library_upgrade_redraws_figures(minimal_talk_path, monkeypatch):
    get_version, versions = metadata.version, {}
    monkeypatch.setattr(metadata, "version", lambda name: versions.get(name) or get_version(name))
    for library in ("torch", "numpy", "matplotlib", "pillow"):
        versions[library] = "999"
        assert_redrawn_once(minimal_talk_path)


def test_matplotlib_setting_change_redraws_figures(minimal_talk_path, monkeypatch):
    monkeypatch.setitem(matplotlib.rcParams, "path.simplify_threshold", 0.9)
    assert_redrawn_once(minimal_talk_path)


def test_new_or_modified_font_redraws_figures(minimal_talk_path, tmp_path, monkeypatch):
    fonts, font_path = font_manager.fontManager.ttflist, tmp_path / "extra.ttf"
    shutil.copyfile(fonts[0].fname, font_path)
    extra_font = dataclasses.replace(fonts[0], fname=str(font_path), name="Extra")
    monkeypatch.setattr(font_manager.fontManager, "ttflist", [*fonts, extra_font])
    assert_redrawn_once(minimal_talk_path)
    font_path.write_bytes(font_path.read_bytes() + bytes(4))
    assert_redrawn_once(minimal_talk_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lam = 2", "lamda = 2", r"picture 2 \('stills/pair.png'\), key 'lamda': .* mean lam\?"),
        ("lam = 2", "lam = 99", "picture 2 .*, key lam: Invalid lam: λ must be .* 0.03 to 10"),
        ("lam = 2", "lam = 2\nhold = 3", "picture 2 .*, key hold: hold has no effect in a still"),
        ("lam = 2", "alpha = 1e-9", "picture 2 .*, key alpha: .* too small"),
        ("lam = 2", 'trails = "no"', "key trails: trails must be true or false"),
        ('"green"', '"greeen"', "picture 2 .*, key colours: 'greeen' is not a colour"),
        ("label = 3", "label = 9", r"picture 1 .*, key label \(from \[defaults\]\): Unknown"),
        ("label = 3", "label = 3\nguidance = 1.0\nstile = 1", r"\[defaults\], key 'stile'"),
        ("label = 3", "guidance = 2", r"\[defaults\], key guidance: .* any picture"),
        ("frames/%d.png", "LAMS.gif", "picture 3 .*, key file: .* also the file of .* picture 1"),
        ("frames/%d.png", "a.webm", "picture 3 .*, key file: .* suffix"),
        ('file = "frames/%d.png"', "", "picture 3, key file: file must be a file name"),
        ("[[picture]]", "[[pictures]]", r"key 'pictures': .* mean picture\?"),
        ("lam = 2", "lam = ", "as TOML.* line 16"),
    ],
)
def test_error_names_its_location_before_any_drawing(talk_path, tmp_path, old, new, message):
    talk_path.write_text(TALK.replace(old, new))
    with expect_error(message):
        talk(talk_path)
    assert list(tmp_path.iterdir()) == [talk_path]


def test_docs_show_every_layout_from_their_talk(pipe):
    figures = read_talk(ROOT / "docs" / "talk.toml", Simulator(pipe.model))
    page = (ROOT / "docs" / "talks.md").read_text(encoding="utf-8")
    documented_layouts = {figure.scene.layout for figure in figures if figure.name in page}
    assert documented_layouts == LAYOUTS.keys() - {"images"}
    assert all(figure.path.is_file() for figure in figures)
