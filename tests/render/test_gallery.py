import re

import numpy as np
import pytest
from PIL import Image

from smallfm import Pipeline
from smallfm.render import animate, artists, figures, gif
from smallfm.render.painter import Painter
from tests.support.helpers import MARKUP_CLASS_NAMES, expect_error
from tests.support.pixels import read_frames


@pytest.fixture(scope="module")
def markup_pipe(model_with_markup_class_names):
    return Pipeline.from_pretrained(model_with_markup_class_names)


@pytest.fixture(scope="module")
def index_path(markup_pipe, tmp_path_factory):
    """The index of a gallery whose animations have only their last frame."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gif, "compute_delays", lambda *_: [20])
        patch.setattr(Painter, "compute_frame_times", lambda _: [1.0])
        return figures(markup_pipe, tmp_path_factory.mktemp("gallery") / "talk", "dark", "640x480")


@pytest.mark.integration
def test_index_shows_every_figure_at_the_requested_size(index_path):
    names = re.findall(r'src="([^"]+)"', index_path.read_text(encoding="utf-8"))
    assert len(names) == 15
    for path in map(index_path.with_name, names):
        with Image.open(path) as image:
            assert image.size == (640, 480)
        assert np.ptp(read_frames(path)[-1]) > 100


@pytest.mark.integration
def test_index_has_the_games_in_a_final_section(index_path):
    page = index_path.read_text(encoding="utf-8")
    assert page.index("14-messages") < page.index("<h2>Two games") < page.index("games-0")


@pytest.mark.integration
def test_class_names_do_not_create_files_outside_the_directory(index_path):
    assert list(index_path.parents[1].iterdir()) == [index_path.parent]


@pytest.mark.integration
@pytest.mark.parametrize("name", MARKUP_CLASS_NAMES)
def test_class_name_is_drawn_verbatim(markup_pipe, tmp_path, monkeypatch, name):
    texts, get_outlines = [], artists.get_text_outlines
    monkeypatch.setattr(
        artists, "get_text_outlines", lambda text: texts.append(text) or get_outlines(text)
    )
    animate(markup_pipe, tmp_path / "a.svg", label=name, particles=8)
    assert f"{markup_pipe.model.data.get_title(markup_pipe.classes.index(name))} · no wind" in texts


def test_figures_does_not_overwrite_an_index_of_the_user(pipe, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with expect_error("Cannot overwrite .*index.html"):
        figures(pipe, tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"
