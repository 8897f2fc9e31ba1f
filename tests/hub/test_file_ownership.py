"""Saving and training replace or delete only the files that smallfm created."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save

from smallfm import BaseFlow, ConditionalFlow, Pipeline, ValueNet, hub
from smallfm.hub.saving import list_owned_files
from smallfm.training import run, train
from tests.support.files import (
    format_conflict_pattern,
    list_hidden_paths,
    load_model_identity,
    write_user_file,
)
from tests.support.helpers import (
    FORMAT_1,
    create_blobs,
    edit_json,
    expect_error,
    read_visible_files,
    run_python,
)

DATA_TENSORS = save({"points": torch.ones(2, 2), "labels": torch.zeros(2)})


@pytest.fixture
def training_forbidden(monkeypatch):
    monkeypatch.setattr(run, "train_stage", lambda *_: pytest.fail("Expected an earlier error."))


@pytest.fixture
def directory_with_user_files(model_directory):
    for name in (hub.CARD, "value/notes.txt", "distilled/notes.txt", hub.REWARD):
        write_user_file(model_directory / name, name.encode())
    return model_directory


def perturb_weights(network):
    next(network.parameters()).data.add_(0.1)
    return network


@pytest.mark.integration
def test_second_writer_is_rejected_during_training(
    reduced_training_steps, pipe, tmp_path, monkeypatch
):
    train_stage = run.train_stage

    def try_writing_then_train(*arguments):
        process = run_python("-m", "smallfm.training", "all", tmp_path, "--quick", check=False)
        assert "Another smallfm run is writing" in process.stderr
        with ThreadPoolExecutor() as pool, expect_error("Another smallfm run"):
            pool.submit(pipe.save_pretrained, tmp_path).result()
        return train_stage(*arguments)

    monkeypatch.setattr(run, "train_stage", try_writing_then_train)
    assert train(tmp_path, create_blobs(), stages=["base"], quick=True).classes[0] == "left"
    assert not list_hidden_paths(tmp_path)


def test_saving_the_same_model_changes_no_file(pipe, directory_with_user_files):
    expected_files = read_visible_files(directory_with_user_files)
    pipe.save_pretrained(directory_with_user_files)
    ValueNet.from_pretrained().save_pretrained(directory_with_user_files)
    assert read_visible_files(directory_with_user_files) == expected_files


def test_saving_another_model_keeps_the_edited_card_and_user_files(pipe, directory_with_user_files):
    directory = directory_with_user_files
    Pipeline.from_model(replace(pipe.model, control=None)).save_pretrained(directory)
    assert [path.read_text() for path in directory.glob("README*")] == [hub.CARD]
    assert [path.name for path in (directory / "value").iterdir()] == ["notes.txt"]
    assert (directory / hub.REWARD).read_text() == hub.REWARD
    assert Pipeline.from_pretrained(directory).model.control is None


@pytest.mark.parametrize("directory", [FORMAT_1, hub.BUNDLED], ids=["format-1", "bundled"])
def test_all_files_of_a_released_model_are_owned(directory):
    assert set(list_owned_files(directory)) == read_visible_files(directory).keys()


def test_all_files_of_a_newly_trained_model_are_owned(model_with_markup_class_names):
    directory = model_with_markup_class_names
    assert set(list_owned_files(directory)) == read_visible_files(directory).keys()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (hub.DATA, DATA_TENSORS),
        (hub.PREVIEW, b"GIF89a"),
        (hub.CONFIG, b'{"model_type": "gpt2"}'),
        ("base/history.json", b"{}"),
        ("distilled/model.safetensors", DATA_TENSORS),
        ("value", b"user content"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_model_does_not_overwrite_a_user_file(pipe, training_forbidden, tmp_path, name, content):
    write_user_file(tmp_path / name, content)
    with expect_error(name):
        train(tmp_path, create_blobs(), overwrite=True)
    with expect_error(name):
        pipe.save_pretrained(tmp_path)
    assert read_visible_files(tmp_path) == {name: content}
    assert not list_hidden_paths(tmp_path)


@pytest.mark.parametrize("name", [hub.DATA, hub.PREVIEW, hub.REWARD])
def test_user_file_inside_a_model_is_not_overwritten(training_forbidden, model_directory, name):
    tensors = save({"values": torch.ones(2, 2), "frame": torch.ones(2)})
    write_user_file(model_directory / name, tensors)
    expected_files = read_visible_files(model_directory)
    with expect_error(format_conflict_pattern(name)):
        train(model_directory, create_blobs(), lambda points: points[:, 0], overwrite=True)
    assert read_visible_files(model_directory) == expected_files


def test_saving_does_not_follow_a_symlinked_subdirectory(model_directory, tmp_path):
    (model_directory / "value").rename(tmp_path / "link-target")
    (model_directory / "value").symlink_to(tmp_path / "link-target")
    expected_files = read_visible_files(tmp_path)
    with expect_error("value is a link"):
        Pipeline.from_pretrained(FORMAT_1).save_pretrained(model_directory)
    assert read_visible_files(tmp_path) == expected_files


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda path: path.write_bytes(path.read_bytes().replace(b",", b",,", 1)),
        lambda path: edit_json(path, lambda config: config.update(format="smalfm")),
        lambda path: edit_json(path, lambda config: config.pop("classes")),
        lambda path: path.unlink(),
    ],
    ids=["invalid JSON", "unknown format", "missing key", "missing file"],
)
def test_retraining_with_a_corrupt_config_does_not_fall_back_to_the_spiral(
    training_forbidden, model_directory, corrupt
):
    corrupt(model_directory / hub.CONFIG)
    expected_files = read_visible_files(model_directory)
    with expect_error(f"config.json|{format_conflict_pattern('preview.gif')}"):
        train(model_directory, overwrite=True)
    assert read_visible_files(model_directory) == expected_files


def test_rejected_training_run_creates_no_directory(tmp_path):
    with expect_error("holds no model"):
        train(tmp_path / "a" / "b", stages=["value"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("create_network", "message"),
    [
        (lambda: perturb_weights(ConditionalFlow.from_pretrained()), "trained for another flow"),
        (lambda: ConditionalFlow.from_pretrained(FORMAT_1), "for 2 classes.* has 7"),
        (lambda: ValueNet.from_pretrained(FORMAT_1), "for 2 classes.* has 7"),
        (lambda: BaseFlow(BaseFlow.config_type(dim=3)), "in 3 dimensions.* in 2"),
        (
            lambda: ValueNet(replace(ValueNet.from_pretrained().config, trained_for={})),
            "another flow",
        ),
    ],
)
def test_incompatible_network_is_not_saved_into_a_model(model_directory, create_network, message):
    with expect_error(message):
        create_network().save_pretrained(model_directory)
    assert read_visible_files(model_directory) == read_visible_files(hub.BUNDLED)


@pytest.mark.parametrize("network_type", [BaseFlow, ValueNet])
def test_fine_tuned_network_replaces_its_stage_and_removes_the_card(model_directory, network_type):
    network = perturb_weights(network_type.from_pretrained())
    network.save_pretrained(model_directory)
    _, fingerprints = load_model_identity(model_directory)
    assert fingerprints[network.stage] == network.compute_fingerprint()
    assert not (model_directory / hub.CARD).exists()


def test_saving_single_networks_keeps_a_user_readme(tmp_path):
    write_user_file(tmp_path / hub.CARD)
    for network_type in (BaseFlow, ValueNet):
        network_type.from_pretrained().save_pretrained(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [hub.CARD, "base", "value"]
