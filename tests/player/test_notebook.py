"""Cell outputs from a real kernel."""

import base64
import os

import nbformat
import pytest
from nbclient import NotebookClient
from playwright.sync_api import expect

from tests.support.helpers import FORMAT_1, ROOT

pytestmark = pytest.mark.integration

CELLS = {
    "run": "from smallfm import Pipeline\nfrom smallfm.render import animate\n"
    f"pipe = Pipeline.from_pretrained({str(FORMAT_1)!r})\npipe.sample(9)",
    "first player": "pipe.show(label=0, particles=64)",
    "second player": "pipe.show(label=1, particles=64, layout='conditional')",
    "gif": "animate(pipe, 'a.gif', frames=2)",
    "still": "animate(pipe, 'a.png')",
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def outputs(directory):
    """The MIME bundle of each of `CELLS`."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values())))
    NotebookClient(notebook).execute(cwd=directory, env=os.environ | {"PYTHONPATH": str(ROOT)})
    return {name: cell.outputs[-1].data for name, cell in zip(CELLS, notebook.cells, strict=True)}


def test_run_displays_summary(outputs):
    assert outputs["run"]["text/plain"].startswith("<Run of 9 points in 2-D: mean reward")


def test_gif_displays_inline(outputs):
    assert "data:image/gif;base64,R0lGOD" in outputs["gif"]["text/html"]


def test_still_displays_file_contents(outputs, directory):
    assert base64.b64decode(outputs["still"]["image/png"]) == (directory / "a.png").read_bytes()


def test_two_players_have_independent_state(outputs, directory, open_page):
    html = outputs["first player"]["text/html"] + outputs["second player"]["text/html"]
    path = directory / "notebook.html"
    path.write_text(f"<meta charset=utf-8>{html}", encoding="utf-8")
    page = open_page(path.as_uri(), height=1300)
    first, second = (page.frame_locator("iframe").nth(index) for index in range(2))
    first.locator("#lam [type=range]").press("Home")
    expect(first.locator("canvas")).not_to_have_attribute("data-lam", "none")
    expect(second.locator("canvas")).to_have_attribute("data-lam", "none")
    expect(second.locator("#label :checked")).to_have_value("1")
