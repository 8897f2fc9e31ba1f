"""Frame sequences and galleries replace or delete only the files that smallfm created."""

from dataclasses import replace

import pytest
from PIL import Image, PngImagePlugin

from smallfm import Pipeline
from smallfm.render import animate, figures, gallery
from tests.support.files import (
    USER_CONTENT,
    capture_crash_states,
    format_conflict_pattern,
    write_user_file,
)
from tests.support.helpers import expect_error, read_visible_files

SMALL_SCENE = {"particles": 8, "size": (64, 64), "arrows": "none", "background": "none"}


@pytest.fixture
def select_charts(monkeypatch):
    """Replace the gallery's rendering by stubs, and return a function that selects its charts."""
    monkeypatch.setattr(gallery, "animate", lambda _, path, **__: write_user_file(path, b"stub"))
    monkeypatch.setattr(
        gallery.charts, "save_figure", lambda _, path: write_user_file(path, b"stub")
    )
    monkeypatch.setattr(gallery.games, "render_games", lambda *_: Image.new("RGB", (1, 1)))

    def select(*names):
        charts = dict.fromkeys(names, (lambda *_: None, 1))
        monkeypatch.setattr(gallery, "_select_charts", lambda _: charts)

    select("01-data")
    return select


def test_next_render_cleans_up_after_a_kill_at_any_step(pipe, tmp_path):
    def render_frames_and_still(directory, frame_count):
        animate(pipe, directory / "%d.png", frames=frame_count, **SMALL_SCENE)
        animate(pipe, directory / "still.png", **SMALL_SCENE)

    output = tmp_path / "frames"
    render_frames_and_still(output, 3)
    for state in capture_crash_states(output, lambda: render_frames_and_still(output, 2), tmp_path):
        render_frames_and_still(state, 1)
        assert sorted(path.name for path in state.iterdir()) == ["0.png", "still.png"]


def test_frames_never_replace_or_delete_user_images(pipe, tmp_path):
    for index in range(3, 6):
        Image.new("RGB", (64, 64), "red").save(tmp_path / f"{index:03d}.png")
    user_images = read_visible_files(tmp_path)
    with expect_error(format_conflict_pattern("003.png")):
        animate(pipe, tmp_path / "%03d.png", frames=4, **SMALL_SCENE)
    assert read_visible_files(tmp_path) == user_images
    animate(pipe, tmp_path / "%03d.png", frames=3, **SMALL_SCENE)
    assert read_visible_files(tmp_path).items() > user_images.items()


def test_edited_or_renamed_frame_is_not_deleted(pipe, tmp_path):
    animate(pipe, tmp_path / "%d.png", frames=3, **SMALL_SCENE)
    (tmp_path / "2.png").rename(tmp_path / "7.png")
    image, metadata = Image.open(tmp_path / "1.png"), PngImagePlugin.PngInfo()
    metadata.add_text(*image.text.popitem())
    image.rotate(90).save(tmp_path / "1.png", pnginfo=metadata)
    animate(pipe, tmp_path / "%d.png", frames=1, **SMALL_SCENE)
    assert sorted(read_visible_files(tmp_path)) == ["0.png", "1.png", "7.png"]


def test_gallery_removes_its_stale_figures(pipe, select_charts, tmp_path):
    select_charts("01-data", "07-reward")
    figures(pipe, tmp_path)
    assert list(tmp_path.glob("07-*"))
    select_charts("01-data", "09-rewards")
    figures(pipe, tmp_path)
    assert not list(tmp_path.glob("07-*"))


def test_gallery_neither_replaces_nor_removes_an_edited_figure(pipe, select_charts, tmp_path):
    figures(pipe, tmp_path)
    write_user_file(tmp_path / "12-sweep.gif")
    with expect_error(format_conflict_pattern("12-sweep.gif")):
        figures(pipe, tmp_path)
    figures(Pipeline.from_model(replace(pipe.model, control=None)), tmp_path)
    assert not (tmp_path / "13-soft.gif").exists()
    assert (tmp_path / "12-sweep.gif").read_bytes() == USER_CONTENT


@pytest.mark.parametrize("name", ["01-data.png", "index.html"])
def test_gallery_does_not_overwrite_a_user_file(pipe, select_charts, tmp_path, name):
    write_user_file(tmp_path / name)
    with expect_error(format_conflict_pattern(name)):
        figures(pipe, tmp_path)
    assert read_visible_files(tmp_path) == {name: USER_CONTENT}
