"""Scores of every kind of entry, their standard errors and their presentation."""

import os

import numpy as np
import pytest

from smallfm import compare, evaluate
from smallfm.evaluation.reference_solver import ReferenceSolver
from tests.support.helpers import ROOT, expect_error
from tests.support.quadratic import (
    compute_optimal_control,
    compute_quadratic_reward,
    create_zero_flow_pipeline,
)


def mock_reference(monkeypatch, factor):
    """Make the best known J `factor` times the reward of the noise. 1/2 is optimal at λ = 1."""
    monkeypatch.setattr(
        ReferenceSolver, "solve", lambda solver, lam: factor * compute_quadratic_reward(solver.x0)
    )


@pytest.fixture(scope="module")
def board(pipe):
    """The bundled control as a function, as a fine-tuned flow and as a pipeline, and no control."""

    def compute_tuned_velocity(x, t, label):
        return pipe.velocity(x, t, label) + pipe.wind(x, t, label, 1.0)

    entries = {
        "zero": lambda x, *_: 0 * x,
        "<b>": pipe.wind,
        "tuned": pipe.with_flow(compute_tuned_velocity),
        "bundled": pipe,
    }
    return compare(entries, lams=[1.0], labels=[3])


@pytest.mark.parametrize("name", ["<b>", "tuned"])
def test_equivalent_entries_capture_the_same_gain(board, name):
    assert board[name].captured[1] == pytest.approx(board["bundled"].captured[1], abs=0.005)


def test_evaluations_count_the_flow_and_the_control_at_each_step(board):
    assert board["bundled"].rows[0].evaluations == 48


def test_zero_control_ends_at_the_uncontrolled_samples(board):
    assert board["zero"].rows[0].distance == pytest.approx(0, abs=2e-3)


def test_zero_control_ranks_last(board):
    assert board.rank_entries()[-1] == "zero"


def test_html_table_escapes_entry_names(board):
    assert "&lt;b&gt;" in board._repr_html_()


def test_data_frame_has_the_standard_errors(board):
    frame = board.to_frame().set_index("entry")
    assert frame.loc["tuned", "captured_error"] == board["tuned"].error[1]


def test_plot_legend_is_ranked(board):
    assert board.plot().legends[0].get_texts()[-1].get_text() == "4. zero"


def test_compare_requires_one_pipeline(pipe):
    with expect_error("at least .*a pipeline"):
        compare({"mine": pipe.wind})


def test_entry_that_beats_the_reference_is_reported(monkeypatch):
    mock_reference(monkeypatch, 0.75)
    score = evaluate(create_zero_flow_pipeline(3), compute_optimal_control, lams=[1], particles=16)
    assert score.captured[1] == pytest.approx(2, abs=0.01)
    assert score.rows[0].beats_reference
    assert "beats the reference" in str(score)


def test_standard_errors_match_the_deviation_over_seeds(monkeypatch):
    mock_reference(monkeypatch, 0.5)
    pipe = create_zero_flow_pipeline(3).with_wind(lambda x, *_: -0.5 * x.clamp(min=0))
    scores = [evaluate(pipe, lams=[1], particles=64, seed=seed) for seed in range(40)]
    rows = [score.rows[0] for score in scores]
    for metric in ("captured", "j", "energy"):
        deviation = np.std([getattr(row, metric) for row in rows], ddof=1)
        assert np.mean([row.errors[metric] for row in rows]) == pytest.approx(deviation, rel=0.3)
    assert scores[0].error[1] == rows[0].errors["captured"]


@pytest.mark.integration
def test_example_notebook_ends_with_a_ranked_table_and_plot(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "examples" / "an-idea.ipynb", 4)
    NotebookClient(notebook).execute(cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)})
    table, plot, _ = (cell.outputs[-1].data for cell in notebook.cells if cell.get("outputs"))
    assert table["text/html"].index("trained") < table["text/html"].index("ring")
    assert len(plot["image/png"]) > 10_000
