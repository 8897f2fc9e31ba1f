import shutil

import pytest

from scripts import bundle_model
from smallfm import Pipeline, hub
from tests.support.helpers import edit_json, read_visible_files, run_command


@pytest.fixture
def bundled_directory(tmp_path, monkeypatch):
    """A copy in the role of the bundled model, so that a failure cannot damage the checkout."""
    monkeypatch.setattr(hub, "FASHION", shutil.copytree(hub.FASHION, tmp_path / "bundled"))
    return hub.FASHION


def test_bundling_an_invalid_source_changes_nothing(bundled_directory, tmp_path):
    expected_files = read_visible_files(bundled_directory)
    truncated = shutil.copytree(bundled_directory, tmp_path / "truncated")
    (truncated / "value" / hub.WEIGHTS).write_bytes(b"0")
    for arguments, message in [
        ([tmp_path / "typo"], "does not exist"),
        ([truncated], "truncated or damaged"),
        ([hub.BUNDLED], "needs a decoder"),
        ([], "Usage"),
    ]:
        assert message in run_command(bundle_model.main, *arguments)
        assert read_visible_files(bundled_directory) == expected_files


def test_bundling_replaces_the_model_and_copies_only_its_files(bundled_directory, tmp_path):
    source = shutil.copytree(bundled_directory, tmp_path / "source")
    edit_json(source / hub.CONFIG, lambda config: config.update(name="retrained"))
    for name in (hub.DATA, hub.PREVIEW, "notes.txt"):
        (source / name).touch()
    expected_names = read_visible_files(bundled_directory).keys()
    bundle_model.bundle_model(source)
    assert read_visible_files(bundled_directory).keys() == expected_names
    assert Pipeline.from_pretrained(bundled_directory).model.data.name == "retrained"
