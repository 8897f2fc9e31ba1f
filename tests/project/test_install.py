"""Installs from a wheel and from git, in clean environments."""

import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
import requests

import smallfm
from smallfm import Pipeline, evaluate
from smallfm.core.files import copy_files
from tests.support.docker_image import TORCH_ENTRIES
from tests.support.helpers import FORMAT_1, ROOT, run_python
from tests.support.server import start_server


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The files that git tracks or does not ignore, as a repository of their own."""
    directory = tmp_path_factory.mktemp("clone")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    copy_files(ROOT, directory, subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *arguments], cwd=directory, check=True)
    return directory


@pytest.fixture
def run_in_clean_environment(tmp_path):
    """Runs Python in a new environment that has only torch, which is linked for its size."""
    environment = tmp_path / "env"
    venv.create(environment, with_pip=True)

    def run(*arguments):
        executable = environment / "bin" / "python"
        return run_python(*arguments, cwd=tmp_path, executable=executable, PYTHONPATH=None).stdout

    target = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if TORCH_ENTRIES.match(entry.name):
            (target / entry.name).symlink_to(entry)
    run("-m", "pip", "install", "-q", "torch")  # its smaller requirements
    yield run
    shutil.rmtree(environment)


@pytest.mark.integration
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_runs_outside_the_checkout(route, clone, run_in_clean_environment, tmp_path):
    run, source = run_in_clean_environment, f"git+{clone.as_uri()}"
    if route == "wheel":
        run_python("-m", "build", "--outdir", tmp_path / "dist", cwd=clone)
        (source,) = (tmp_path / "dist").glob("*.whl")
    identify_torch = "import torch, os; print(torch.__version__, os.stat(torch.__file__).st_mtime)"
    torch_before = run("-c", identify_torch)
    run("-m", "pip", "install", "-q", source)
    assert run("-c", identify_torch) == torch_before
    listing = "from importlib.metadata import files; print(*(f.parts[0] for f in files('smallfm')))"
    expected = {"..", "smallfm", f"smallfm-{smallfm.__version__}.dist-info"}
    assert set(run("-c", listing).split()) == expected
    command, train_command = (tmp_path / "env/bin" / name for name in ("smallfm", "smallfm-train"))
    run(command, "render", "a.gif", "--label", 3, "--lam", 1)
    assert (tmp_path / "a.gif").read_bytes().startswith(b"GIF89a")
    run(train_command, "space", "--static", "--model", FORMAT_1, "--with-data", "--out", "s")
    if route == "wheel":
        run(train_command, "all", "model", "--quick")
        assert evaluate(Pipeline.from_pretrained(tmp_path / "model"), lams=[1]).captured[1] >= 0.8
    with start_server((command, "app"), cwd=tmp_path) as server:
        assert "the bundled model" in requests.get(server.url).text
