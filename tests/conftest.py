import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch
from hypothesis import settings

from tests.support.helpers import MARKUP_CLASS_NAMES, ROOT
lazy from smallfm import Pipeline, from_arrays, hub, training
lazy from tests.support.server import CHROMIUM, launch_browser, start_server
lazy from tests.support.training import reduce_training_steps

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
os.environ.pop("SMALLFM_MODEL", None)
# For subprocesses. A very large inherited value would overflow poll() in the Hub client.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "300"
CACHE_DIRECTORY = TemporaryDirectory()
os.environ["SMALLFM_CACHE"] = CACHE_DIRECTORY.name
if "PYTEST_XDIST_WORKER" in os.environ:
    # Workers share the cores, and spin-waiting threads would slow them all.
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def pipe():
    return Pipeline.from_pretrained()


@pytest.fixture
def model_directory(tmp_path):
    """A copy of the bundled model, which a test may modify."""
    return Path(shutil.copytree(hub.BUNDLED, tmp_path / "model"))


@pytest.fixture
def reduced_training_steps(monkeypatch):
    reduce_training_steps(monkeypatch)


@pytest.fixture(scope="session")
def model_with_markup_class_names(tmp_path_factory):
    """The directory of a barely trained model, whose data lies far from the origin."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(150) % len(MARKUP_CLASS_NAMES)
    points = torch.randn(150, 2, generator=generator) + 4 * labels[:, None]
    names = [MARKUP_CLASS_NAMES[label] for label in labels]
    data = from_arrays(points * torch.tensor([100, 0.01]) + torch.tensor([5000, -3]), names)
    directory = tmp_path_factory.mktemp("markup") / "model"
    with pytest.MonkeyPatch.context() as patch:
        reduce_training_steps(patch)
        training.train(directory, data, quick=True)
    return directory


@pytest.fixture(scope="session")
def shared_data():
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public tables are not beside this checkout")
    return directory


@pytest.fixture(scope="module")
def chromium():
    if CHROMIUM is None and not os.environ.get("CI"):
        pytest.skip("there is no chromium on PATH")
    with launch_browser() as browser:
        yield browser


@pytest.fixture(scope="session")
def server():
    with start_server() as running_server:
        yield running_server


@pytest.fixture
def open_page(chromium):
    """Opens a URL in a new browser context. An error in a script fails the test."""
    contexts, errors = [], []

    def open_url(url, width=1366, height=768, **options):
        viewport = {"width": width, "height": height}
        contexts.append(chromium.new_context(viewport=viewport, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        return page

    yield open_url
    for context in contexts:
        context.close()
    assert not errors
