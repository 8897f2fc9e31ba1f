from functools import partial

import pytest

from smallfm.training.publishing import card, privacy
from tests.support.hub_client import HubClient
from tests.support.hub_server import TOKEN, MockHubServer


@pytest.fixture(autouse=True)
def small_published_cards(monkeypatch):
    """Make the card and preview that `copy_for_publishing` regenerates cheap."""
    config = card.CardConfig(200, (1.0,), total_particle_count=64, preview_frame_count=2)
    monkeypatch.setattr(privacy, "render_card", partial(card.render_card, config=config))
    monkeypatch.setattr(privacy, "write_preview", partial(card.write_preview, config=config))


@pytest.fixture
def hub_server():
    server = MockHubServer()
    yield server
    server.stop()


@pytest.fixture
def author(hub_server, tmp_path):
    """A client that is logged in with write access."""
    with HubClient(hub_server, tmp_path / "author", TOKEN) as client:
        yield client


@pytest.fixture
def reader(hub_server, tmp_path):
    """A client that is not logged in."""
    with HubClient(hub_server, tmp_path / "reader") as client:
        yield client


@pytest.fixture
def user_model_directory(model_with_markup_class_names):
    """A model of data that is not built in, so that its rows count as private."""
    return model_with_markup_class_names
