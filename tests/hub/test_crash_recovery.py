"""A save that is killed at any step leaves either the old model or the new one."""

import shutil

from smallfm import Pipeline, hub
from tests.support.files import (
    USER_CONTENT,
    capture_crash_states,
    list_hidden_paths,
    load_model_identity,
    write_user_file,
)
from tests.support.helpers import FORMAT_1, read_visible_files


def test_kill_at_any_step_leaves_the_old_or_the_new_model(model_directory, tmp_path):
    shutil.rmtree(model_directory / "value")  # the largest part, and every step copies it
    pipe = Pipeline.from_pretrained(FORMAT_1)
    write_user_file(model_directory / "value/notes.txt")
    write_user_file(model_directory / hub.CARD, b"edited card")
    identities, versions = [load_model_identity(model_directory), load_model_identity(FORMAT_1)], []
    expected_files = read_visible_files(FORMAT_1) | {"value/notes.txt": USER_CONTENT}
    for directory in capture_crash_states(
        model_directory, lambda: pipe.save_pretrained(model_directory), tmp_path
    ):
        paths_before_load = sorted(directory.rglob("*"))
        versions.append(identities.index(load_model_identity(directory)))
        assert sorted(directory.rglob("*")) == paths_before_load
        pipe.save_pretrained(directory)
        (card_backup,) = directory.glob("README.*.md")
        assert read_visible_files(directory) == expected_files | {card_backup.name: b"edited card"}
        assert not list_hidden_paths(directory)
        shutil.rmtree(directory)
    assert versions == sorted(versions)
    assert set(versions) == {0, 1}


def test_user_files_written_after_a_kill_survive_the_next_save(pipe, tmp_path):
    directory = shutil.copytree(FORMAT_1, tmp_path / "model")
    old_identity = load_model_identity(FORMAT_1)
    states = capture_crash_states(directory, lambda: pipe.save_pretrained(directory), tmp_path)
    committed = next(state for state in states if load_model_identity(state) != old_identity)
    write_user_file(committed / hub.REWARD, b"one")
    write_user_file(committed / hub.PREVIEW, b"two")
    pipe.save_pretrained(committed)
    assert {b"one", b"two"} <= set(read_visible_files(committed).values())
