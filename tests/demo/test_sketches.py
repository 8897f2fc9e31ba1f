"""The sketches and downloads that the "Your own" tab derives from a word, a drawing or a table."""

import io
import shlex
from itertools import groupby

import numpy as np
import pytest
import torch

from smallfm import Pipeline, compare, from_table
from smallfm.demo.sketch_frames import (
    FrameRequest,
    Sketch,
    create_sketch_model,
    select_sketch_grid,
)
from smallfm.demo.sketch_reward import RewardSpec
from smallfm.demo.sketches import describe_source
from smallfm.rewards.files import read_reward
from smallfm.training import cli
from tests.support.helpers import run_command
from tests.support.server import decode_json_blob
from tests.support.sketches import CIRCLE, create_table_source, create_workbook, extract_archive

CIRCLE_SOURCE = {"drawing": [{"pen": "blue", "points": CIRCLE}]}
FORMULA_SOURCE = create_table_source("x,y,label\n10,1,=1+1\n20,3,企鹅\n30,2,=1+1\n")


@pytest.fixture(scope="module")
def imbalanced_source():
    """950 rows of one class, and 200 of another at larger x."""
    generator = np.random.default_rng(0)
    rows = [
        f"{offset + generator.random():.4f},{generator.random():.4f},c{offset}\n"
        for offset in [0] * 950 + [2] * 200
    ]
    return create_table_source("x,y,label\n" + "".join(rows))


@pytest.fixture
def no_reward_arguments(tmp_path, monkeypatch):
    """The arguments in train.sh for a horizontal line with no reward, in its directory."""
    stroke = {"pen": "blue", "points": [[-0.5, 0.25], [0.5, 0.25]]}
    extract_archive(tmp_path, {"drawing": [stroke]})
    monkeypatch.chdir(tmp_path)
    return shlex.split((tmp_path / "train.sh").read_text())[1:]


def test_download_without_reward_trains_flow_and_no_control(
    training_without_card, no_reward_arguments
):
    assert run_command(cli.main, *no_reward_arguments, "--quick") is None
    model = Pipeline.from_pretrained("my-model").model
    assert model.flow and model.reward.is_flat and not model.has_control
    assert model.data.points[0].tolist() == [-0.5, 0.25]
    assert "no control can raise it" in run_command(cli.main, "value", "my-model", "--quick")


def test_no_reward_option_conflicts_with_reward_option(no_reward_arguments):
    assert "not both" in run_command(cli.main, *no_reward_arguments, "--reward", "r.json")


def test_drawing_keeps_its_coordinates():
    points = describe_source(CIRCLE_SOURCE)["sketches"][0]["points"]
    assert np.linalg.norm(points, axis=1) == pytest.approx(0.6, abs=0.002)


def test_on_data_rate_of_drawing_allows_for_blur():
    sketch = describe_source(CIRCLE_SOURCE)["sketches"][0]
    view = {"sketch": sketch, "layout": "pair", "bumps": [[0, 0]], "choices": []}
    bundle = FrameRequest.from_view(view, "0.03").pack_bundle()
    title, uncontrolled, controlled = decode_json_blob(bundle.blobs[bundle.root])["table"][-1]
    assert title == "on the data"
    assert int(uncontrolled[:-1]) >= 97 and int(controlled[:-1]) <= 3


def test_subsampling_keeps_class_proportions_and_small_classes(imbalanced_source):
    sketches = describe_source(imbalanced_source)["sketches"]
    both, large, small = (np.array(sketch["points"]) for sketch in sketches)
    assert (len(both), len(large), len(small)) == (600, 600, 200)
    assert (both[:, 0] > 0).sum() == round(600 * 200 / 1150)


def test_download_is_not_subsampled(imbalanced_source, tmp_path):
    extract_archive(tmp_path, imbalanced_source)
    assert from_table(tmp_path / "points.csv").labels.bincount().tolist() == [950, 200]


@pytest.mark.parametrize(
    ("file", "columns", "class_name", "row_count"),
    [
        ("penguins.csv", ("bill_length_mm", "bill_depth_mm", "species"), None, 342),
        ("penguins_raw.csv", ("Culmen Length (mm)", "Culmen Depth (mm)", "Species"), None, 342),
        ("DatasaurusDozen-Long.tsv", ("x", "y", "dataset"), "dino", 142),
    ],
)
def test_public_table_is_read_with_guessed_columns(
    shared_data, file, columns, class_name, row_count
):
    description = describe_source(create_table_source((shared_data / file).read_bytes()))
    assert description["lists"]["chosen"] == columns
    row_counts = {sketch["name"]: len(sketch["points"]) for sketch in description["sketches"]}
    assert row_counts[class_name] == row_count


def test_npy_xlsx_and_text_uploads_are_read():
    rows = [[1.5, 2], [3, 5], [4, 1]]
    np.save(npy := io.BytesIO(), rows)
    for content in (npy.getvalue(), create_workbook([["a", "b"], *rows]), "a;b\n1,5;2\n3;5\n4;1\n"):
        assert len(describe_source(create_table_source(content))["sketches"][0]["points"]) == 3


def test_default_bumps_span_word():
    xs = [x for x, _ in describe_source({"word": "FLOW"})["bumps"]]
    assert min(xs) < -0.4 < 0.4 < max(xs)


@pytest.mark.parametrize("text", ["ABCDEFGHIJKLMNOPQRSTUVWX", "THE QUICK BROWN FOX"])
def test_letters_of_long_word_are_much_taller_than_blur(text):
    for letter in map(Sketch.from_request, describe_source({"word": text})["sketches"][1:]):
        assert np.ptp(np.array(letter.points)[:, 1]) > 10 * letter.blur


def test_download_escapes_spreadsheet_formulas(tmp_path):
    extract_archive(tmp_path, FORMULA_SOURCE)
    assert from_table(tmp_path / "points.csv").classes == ("'=1+1", "企鹅")


def test_download_has_bumps_in_data_units(tmp_path):
    extract_archive(tmp_path, FORMULA_SOURCE, bumps=[[0, 0]])
    units = from_table(tmp_path / "points.csv").units
    assert units.centre == pytest.approx((20, 2))
    assert read_reward(tmp_path / "reward.json", units)(torch.zeros(1, 2)) == pytest.approx(1)


@pytest.mark.slow
def test_sketch_grids_capture_optimal_gain():
    description = describe_source({"word": "FLOW"})
    sketch = Sketch.from_request(description["sketches"][0])
    reward_spec = RewardSpec(tuple(description["bumps"]), ())
    for grid, lams in groupby((0.03, 0.1, 1, 2, 10), select_sketch_grid):
        pipe = Pipeline.from_model(create_sketch_model(sketch, reward_spec, grid))
        assert min(compare({"page": pipe}, list(lams), [None])["page"].captured.values()) >= 0.99
