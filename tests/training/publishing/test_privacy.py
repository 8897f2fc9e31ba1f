"""What a published copy reveals about a user's data."""

import json
import shutil
from dataclasses import replace

import pytest

from smallfm import Pipeline, hub
from smallfm.data import shapes
from smallfm.hub.checksum import has_valid_checksum
from smallfm.rewards.default import create_unit_bumps
from smallfm.training import cli, train
from smallfm.training.publishing.privacy import (
    IDENTIFYING_OPTION,
    copy_for_publishing,
    has_built_in_data,
)
from tests.support.helpers import (
    FORMAT_1,
    create_blobs,
    edit_json,
    expect_error,
    read_visible_files,
    run_command,
)
from tests.support.training import reduce_training_steps

COLUMNS = ("--x", "Bob's pay", "--y", "größe", "--label", "diagnosis", "--encoding", "cp1252")


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    """A model of a user's table, which has the name of a built-in shape."""
    root = tmp_path_factory.mktemp("user-data")
    rows = [f"{x:.4f},{y:.4f},{'ab'[x > 0]}" for x, y in create_blobs().points.tolist()]
    (root / "moons.csv").write_text("\n".join(["Bob's pay,größe,diagnosis", *rows]), "cp1252")
    with pytest.MonkeyPatch.context() as monkeypatch:
        reduce_training_steps(monkeypatch)
        options = ("--data", root / "moons.csv", *COLUMNS, "--quick")
        assert run_command(cli.main, "all", root / "model", *options) is None
    return root / "model"


@pytest.fixture
def directory(trained_directory, tmp_path):
    return shutil.copytree(trained_directory, tmp_path / "model")


def create_public_copy(directory, **options):
    copy = directory.with_name(f"copy{len(list(directory.parent.iterdir()))}")
    copy_for_publishing(directory, copy, **{"public": True, "with_data": None} | options)
    return copy


def append_to_card(directory, line):
    """Returns the card's checksum line."""
    card = (directory / hub.CARD).read_text(encoding="utf-8")
    (directory / hub.CARD).write_text(f"{card}{line}\n", encoding="utf-8")
    return card.splitlines()[-1]


def test_copy_without_rows_neither_names_nor_confirms_the_data(directory):
    original = read_visible_files(directory)
    published = read_visible_files(create_public_copy(directory))
    checksum = original[hub.CARD].decode().splitlines()[-1]
    fingerprint = json.loads(original[hub.CONFIG])["training"]["data"]
    for secret in ("moons", "Bob", "s pay", "größe", "diagnosis", fingerprint, checksum):
        assert secret.encode() in b"".join(original.values())
        assert secret.encode() not in b"".join(published.values())
    assert original.keys() - published.keys() == {hub.DATA}
    assert published[hub.PREVIEW] != original[hub.PREVIEW]
    assert has_valid_checksum(published[hub.CARD])
    assert read_visible_files(directory) == original


def test_copy_with_rows_is_identical(directory):
    copy = create_public_copy(directory, with_data=True)
    assert read_visible_files(copy) == read_visible_files(directory)


def test_with_data_is_rejected_for_a_copy_without_rows(directory):
    copy = create_public_copy(directory)
    with expect_error("without its rows"):
        create_public_copy(copy, with_data=True)


def test_copy_without_rows_keeps_the_credit(directory):
    edit_json(directory / hub.CONFIG, lambda config: config.update(credit="Data by A. Author."))
    (directory / hub.CARD).unlink()
    copy = create_public_copy(directory)
    assert Pipeline.from_pretrained(copy).model.credit == "Data by A. Author."
    assert "Data by A. Author." in (copy / hub.CARD).read_text(encoding="utf-8")


def test_edited_card_keeps_its_edits_and_is_anonymized(directory):
    checksum = append_to_card(directory, "Cite me.")
    published = (create_public_copy(directory) / hub.CARD).read_text(encoding="utf-8")
    assert "Cite me." in published
    assert not any(secret in published for secret in ("moons", "Bob", checksum))


def test_edited_card_that_names_the_data_is_not_published(directory):
    append_to_card(directory, "It is from moons.csv.")
    with expect_error("edited card names the data"):
        create_public_copy(directory)
    assert not (create_public_copy(directory, with_card=False) / hub.CARD).exists()


def test_card_must_be_utf8(directory):
    (directory / hub.CARD).write_text("Größe", encoding="cp1252")
    with expect_error("only in UTF-8"):
        create_public_copy(directory)


def test_exact_units_are_published_without_rows_only_privately(tmp_path):
    legacy = shutil.copytree(FORMAT_1, tmp_path / "legacy")
    with expect_error("would give rows away.*Train it again"):
        create_public_copy(legacy)
    assert not (create_public_copy(legacy, public=False, with_data=False) / hub.DATA).exists()


def test_bumps_on_rows_are_not_published_without_the_rows(directory):
    shutil.rmtree(directory / "value")
    rows = Pipeline.from_pretrained(directory).model.data.points[:2]
    reward = vars(create_unit_bumps(rows.tolist()))
    edit_json(directory / hub.CONFIG, lambda config: config.update(reward=reward))
    with expect_error("would give rows away.*Train it again"):
        create_public_copy(directory)


def test_built_in_data_is_identified_by_fingerprint(reduced_training_steps, pipe, tmp_path):
    assert has_built_in_data(pipe.model)
    checkerboard = train(tmp_path, shapes.create_checkerboard(), stages=["base"], quick=True)
    assert has_built_in_data(checkerboard.model)
    released_moons = {"data": "3f9be239723c1dc5"}
    assert has_built_in_data(replace(pipe.model, training=released_moons))


def test_user_data_with_the_name_of_a_shape_is_not_built_in(trained_directory):
    model = Pipeline.from_pretrained(trained_directory).model
    assert model.data.name == "moons"
    assert not has_built_in_data(model)


def test_encoding_option_requires_a_table(tmp_path):
    error = run_command(cli.main, "base", tmp_path, "--data", "moons", "--encoding", "cp1252")
    assert "--encoding describe a table" in error


def test_worksheet_name_is_an_identifying_option():
    command = "smallfm-train all FOLDER --sheet 'Patients 2026' --quick"
    assert IDENTIFYING_OPTION.sub("", command) == "smallfm-train all FOLDER  --quick"
