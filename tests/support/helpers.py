"""Paths, small datasets, and ways to run the product, shared by all tests."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from smallfm import SmallFMError, from_arrays

ROOT = Path(__file__).parents[2]
FORMAT_1 = ROOT / "tests" / "fixtures" / "format-1"
MARKUP_CLASS_NAMES = ["<b>x</b>", "$a_$", "../x", "=1+1", "企鹅"]


def create_blobs(count=120):
    labels = torch.arange(count) % 2
    noise = torch.randn(count, 2, generator=torch.Generator().manual_seed(0))
    return from_arrays(noise + 5 * labels[:, None], [("left", "right")[k] for k in labels])


def expect_error(pattern):
    return pytest.raises(SmallFMError, match=pattern)


def run_python(*arguments, cwd=ROOT, check=True, executable=sys.executable, **environment):
    """Run Python in a new process. An environment variable that is set to None is removed."""
    merged = {k: v for k, v in (os.environ | environment).items() if v is not None}
    command = [executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=cwd, env=merged, capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stderr
    return result


def run_command(main, *arguments):
    """Run a command in this process. Returns its error message, or None if it succeeded."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit_info:
        patch.setattr(sys, "argv", ["command", *map(str, arguments)])
        main()
    return exit_info.value.code or None


def edit_json(path, edit):
    content = json.loads(path.read_text(encoding="utf-8"))
    edit(content)
    path.write_text(json.dumps(content), encoding="utf-8")


def read_visible_files(directory):
    """The bytes of each file that is not hidden, by its relative path."""
    files = (path for path in directory.rglob("*") if path.is_file())
    paths = {path.relative_to(directory).as_posix(): path for path in files}
    return {name: path.read_bytes() for name, path in paths.items() if not name.startswith(".")}
