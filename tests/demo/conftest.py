import pytest
from playwright.sync_api import expect

from tests.support.server import start_server
from tests.support.sketch_tab import SketchTabPage

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def server():
    """One server for all modules here, since it takes seconds to start."""
    with start_server() as server:
        yield server


@pytest.fixture
def open_sketch_tab(open_page, server):
    """Opens the "Your own" tab in a new browser context, with `script` run before the page's."""

    def open_tab(script="", **options):
        page = open_page("about:blank", reduced_motion="reduce", **options)
        page.add_init_script(script)
        return SketchTabPage(page, server.url)

    return open_tab


@pytest.fixture
def tab(open_sketch_tab):
    return open_sketch_tab()


@pytest.fixture
def training_without_card(reduced_training_steps, monkeypatch):
    """The model card's scores take longer than the reduced training."""
    monkeypatch.setattr("smallfm.training.run.write_card", lambda directory: None)
