import pytest

from smallfm import cli
from smallfm.render import animate
from tests.support.helpers import run_command, run_python


def test_render_command_matches_animate(pipe, tmp_path):
    options = ["--label", 3, "--lam", 1, "--particles", 64, "--frames", 5, "--size", "320x180"]
    assert run_command(cli.main, "render", tmp_path / "a.gif", *options) is None
    scene = {"label": 3, "lam": 1.0, "particles": 64, "frames": 5, "size": (320, 180)}
    expected = animate(pipe, tmp_path / "b.gif", **scene).read_bytes()
    assert (tmp_path / "a.gif").read_bytes() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "x"], "Unknown label 'x'"),
        (["--label", "7"], "index from 0 to 6"),
        (["--lam", "nan"], "from 0.03 to 10"),
        (["--size", "big"], "WIDTHxHEIGHT"),
        (["--model", "./nowhere"], "does not exist"),
    ],
)
def test_render_command_reports_an_invalid_option(tmp_path, options, message):
    assert message in run_command(cli.main, "render", tmp_path / "a.gif", *options)


@pytest.mark.integration
def test_render_error_is_one_line_on_stderr(tmp_path):
    process = run_python("-m", "smallfm", "render", tmp_path / "missing" / "a.gif", check=False)
    assert (process.returncode, process.stdout, len(process.stderr.splitlines())) == (1, "", 1)
