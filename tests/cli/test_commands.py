"""How the `smallfm` command translates its arguments."""

from smallfm import Pipeline, cli
from smallfm.render import animate
from tests.support.helpers import FORMAT_1, run_command


def test_help_lists_documented_commands(capsys):
    assert run_command(cli.main, "--help") is None
    lines = capsys.readouterr().out.partition("Commands:\n")[2].splitlines()
    assert [line.split()[0] for line in lines] == ["app", "render", "talk", "figures", "evaluate"]


def test_render_options_match_python_keywords(tmp_path):
    options = ["--label", 1, "--size", "160x120", "--particles", 8, "--colours", "particle=#00c000"]
    assert (
        run_command(cli.main, "render", tmp_path / "a.png", "--model", FORMAT_1, *options) is None
    )
    keywords = {"label": 1, "size": (160, 120), "particles": 8, "colours": {"particle": "#00c000"}}
    expected = animate(Pipeline.from_pretrained(FORMAT_1), tmp_path / "b.png", **keywords)
    assert (tmp_path / "a.png").read_bytes() == expected.read_bytes()


def test_render_validates_options_before_loading_model(tmp_path):
    options = ["--model", tmp_path / "missing", "--particles", 0]
    assert run_command(cli.main, "render", tmp_path / "a.png", *options).startswith(
        "Error: particles"
    )
