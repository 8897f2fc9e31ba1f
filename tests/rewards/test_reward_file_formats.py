"""Rewards read from JSON, images and tables of comparisons."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from smallfm.data.units import Units
from smallfm.rewards.files import read_comparisons, read_reward
from smallfm.training import cli
from tests.support.helpers import expect_error, run_command
from tests.support.own_data import simulate_preference_learning
from tests.support.tables import ROWS_WITH_HEADER, create_workbook, format_csv

UNITS = Units((100.0, 0.0), (10.0, 2.0))
COMPARISON_HEADER = ["winner_x", "winner_y", "loser_x", "loser_y"]


@pytest.fixture
def ambiguous_workbook(tmp_path):
    rows = [COMPARISON_HEADER, *[[f"2,{k}00", k, f"1,{k}00", 9 - k] for k in range(1, 9)]]
    (tmp_path / "c.xlsx").write_bytes(create_workbook(Old=ROWS_WITH_HEADER, New=rows))
    return tmp_path / "c.xlsx"


def test_bumps_are_read_in_the_datas_units(tmp_path):
    bumps = {"Bumps": [{"X": 105, "Y": -1, "Sigma": [2, 0.5], "Weight": 3}]}
    (tmp_path / "r.JSON").write_text(json.dumps(bumps), encoding="utf-16")
    x = UNITS.to_model(torch.tensor([[105, -1], [107, -0.5]]))
    assert read_reward(tmp_path / "r.JSON", UNITS)(x).tolist() == pytest.approx([3, 3 / np.e])


def test_float_image_keeps_its_negative_values(tmp_path):
    pixels = np.repeat(np.float32([[-1, 0, 1]]), 20, axis=1).repeat(40, axis=0)
    Image.fromarray(pixels).save(tmp_path / "r.tiff")
    values = read_reward(tmp_path / "r.tiff", UNITS)(torch.tensor([[-0.8, 0], [0, 0], [0.8, 0]]))
    assert values.tolist() == pytest.approx([0, 0.5, 1], abs=0.01)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 60_000)])
def test_image_covers_the_view_with_y_upwards(tmp_path, dtype, white):
    pixels = np.zeros((40, 60), dtype)
    pixels[:20, 30:] = white
    Image.fromarray(pixels).save(tmp_path / "r.png")
    corners = torch.tensor([[0.6, 0.6], [-0.6, 0.6], [0.6, -0.6]])
    values = read_reward(tmp_path / "r.png", UNITS)(corners)
    torch.testing.assert_close(values, torch.tensor([1.0, 0, 0]))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("r.json", "{", "not valid JSON"),
        ("r.json", "{}", "must be a list"),
        ("r.json", '[{"x": 1, "y": 2}]', "x, y, sigma"),
        ("r.json", '[{"x": NaN, "y": 2, "sigma": 1}]', "bump's x"),
        ("r.json", '[{"x": 1, "y": 2, "sigma": 0}]', "sigma along x must be a number from 0.1"),
        ("r.py", "print(1)", "not a reward"),
        ("r.safetensors", "junk", "damaged"),
    ],
)
def test_invalid_reward_file_raises(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with expect_error(message):
        read_reward(tmp_path / name, UNITS)


def test_reward_command_fits_a_table_of_comparisons(tmp_path):
    pairs = np.random.default_rng(0).uniform([90, -2], [110, 2], (200, 2, 2))
    rows = np.take_along_axis(pairs, (-pairs[..., :1]).argsort(axis=1), axis=1).reshape(-1, 4)
    header = "Winner_X;winner_y;loser_x;loser_y"
    np.savetxt(tmp_path / "c.csv", rows, delimiter=";", header=header, comments="")
    assert run_command(cli.main, "reward", tmp_path / "c.csv", tmp_path / "r.safetensors") is None
    reward = read_reward(tmp_path / "r.safetensors", UNITS)
    left, middle, right = reward(torch.tensor([[-0.9, 0], [0, 0], [0.9, 0]]))
    assert 0 <= left < 0.2 < middle < 0.8 < right <= 1


def test_outlier_comparison_is_dropped_and_counted(tmp_path):
    points = np.random.default_rng(0).normal([170, 70], [10, 12], (40, 2)).round()
    rows = np.vstack([points.reshape(-1, 4), [170, 70, 170, 99999]])
    np.savetxt(tmp_path / "c.txt", rows, header=" ".join(COMPARISON_HEADER))
    winners, _, dropped_count = read_comparisons(tmp_path / "c.txt")
    assert (winners.tolist(), dropped_count) == (points[::2].tolist(), 1)


def test_read_comparisons_takes_the_parsing_options(ambiguous_workbook):
    winners, losers, _ = read_comparisons(ambiguous_workbook, sheet="New", decimal=".")
    assert (winners[0].tolist(), losers[0].tolist()) == ([2100, 1], [1100, 8])


def test_reward_command_takes_the_parsing_options(ambiguous_workbook, tmp_path, capsys):
    output = tmp_path / "r.safetensors"
    arguments = ["reward", ambiguous_workbook, output, "--sheet", "New", "--header", "1"]
    assert "--decimal" in run_command(cli.main, *arguments)
    assert run_command(cli.main, *arguments, "--decimal", ",") is None
    assert "of 8 comparisons" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("last_name", "message"), [("judge", "Row 4.*summary"), ("loser_y", "Rename all but one")]
)
def test_comparisons_with_a_summary_row_or_duplicate_column_raise(tmp_path, last_name, message):
    rows = [[1, 2, 3, 4, "p"], [3, 6, 5, 0, "q"], [2, 4, 4, 2, "Mean"]]
    (path := tmp_path / "c.csv").write_text(format_csv([*COMPARISON_HEADER, last_name], *rows))
    with expect_error(message):
        read_comparisons(path)


@pytest.mark.integration
def test_reward_fitted_to_simulated_preferences_recovers_the_true_gain(pipe):
    ranking_accuracy, gain_fraction = simulate_preference_learning(pipe, seed=0)
    assert ranking_accuracy >= 0.93
    assert gain_fraction >= 0.7
