"""The source "fashion" is the bundled model, unless a local model directory has that name."""

import shutil
from pathlib import Path

import pytest

from smallfm import ConditionalFlow, Pipeline, hub
from tests.support.helpers import expect_error


@pytest.fixture
def local_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path("fashion")


def test_network_saved_alone_shadows_the_bundled_model(local_directory):
    network = ConditionalFlow.from_pretrained()
    network.save_pretrained("fashion")
    loaded = ConditionalFlow.from_pretrained("fashion")
    assert loaded.compute_fingerprint() == network.compute_fingerprint()
    with expect_error("config.json is missing"):
        Pipeline.from_pretrained("fashion")


def test_corrupt_config_raises_instead_of_loading_the_bundled_model(local_directory):
    shutil.copytree(hub.BUNDLED, local_directory)
    (local_directory / hub.CONFIG).write_text("{")
    with expect_error("truncated or damaged"):
        Pipeline.from_pretrained("fashion")


def test_killed_save_shadows_the_bundled_model(local_directory, pipe):
    local_directory.mkdir()
    with expect_error("config.json is missing"):
        Pipeline.from_pretrained("fashion")
    (local_directory / "notes.txt").touch()
    (local_directory / ".smallfm-draft").mkdir()
    with expect_error("config.json is missing"):
        Pipeline.from_pretrained("fashion")
    shutil.copytree(hub.BUNDLED, local_directory / ".smallfm-committed" / "whole")
    assert Pipeline.from_pretrained("fashion").classes == pipe.classes


def test_unrelated_directory_does_not_shadow_the_bundled_model(local_directory):
    (local_directory / "shirts").mkdir(parents=True)
    (local_directory / hub.CARD).write_text("My images")
    assert hub.locate("fashion").directory == hub.FASHION
