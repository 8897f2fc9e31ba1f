import contextlib
import io
import json

import pytest

from smallfm import cli
from tests.support.helpers import FORMAT_1, run_command

pytestmark = pytest.mark.integration

ARGUMENTS = ["evaluate", "--model", FORMAT_1, "--lam", 20, "--particles", 16]


@pytest.fixture(scope="module")
def json_output():
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        assert run_command(cli.main, *ARGUMENTS, "--json") is None
    return json.loads(stdout.getvalue())


def test_evaluate_json_has_a_row_for_each_label(json_output):
    assert [row["label"] for row in json_output["rows"]] == ["left", "right", None]


def test_evaluate_json_objective_is_reward_minus_control_cost(json_output):
    row = json_output["rows"][0]
    assert row["j"] == pytest.approx(row["reward_after"] - 10 * row["energy"], rel=1e-4)
    assert row["j"] <= row["best_j"]


def test_evaluate_table_matches_the_json(json_output, capsys):
    assert run_command(cli.main, *ARGUMENTS) is None
    gain = json_output["captured"][0]
    expected = f"{100 * gain['captured']:.1f} ± {gain['error']:.1%} at λ = 20"
    assert expected in capsys.readouterr().out
