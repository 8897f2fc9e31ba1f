"""Helpers for tests that smallfm never overwrites or deletes a user's file."""

import os
import shutil

import pytest

from smallfm import Pipeline
from smallfm.model.storage import get_networks

USER_CONTENT = b"user content"


def write_user_file(path, content=USER_CONTENT):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def list_hidden_paths(directory):
    return list(directory.rglob(".*"))


def format_conflict_pattern(name):
    """The pattern of the error for a user's file `name` that smallfm would have to overwrite."""
    return f"Cannot overwrite .*{name}: smallfm did not create it"


def load_model_identity(directory):
    """The class names of a saved model, and the fingerprint of each of its networks."""
    model = Pipeline.from_pretrained(directory).model
    networks = get_networks(model)
    return model.data.classes, {name: networks[name].compute_fingerprint() for name in networks}


def capture_crash_states(directory, write, tmp_path):
    """Copy `directory` before each rename or deletion in `write()`, as a kill would leave it."""
    copies = []

    def wrap_operation(operation):
        def copy_then_call(*arguments, **options):
            copies.append(shutil.copytree(directory, tmp_path / f"killed-{len(copies)}"))
            return operation(*arguments, **options)

        return copy_then_call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, wrap_operation(getattr(os, name)))
        write()
    return copies
