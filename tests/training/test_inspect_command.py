"""`smallfm-train inspect` on tables and image sets."""

import gzip
import json

import numpy as np
import pytest

from smallfm import from_table
from smallfm.training import cli
from tests.support.helpers import run_command
from tests.support.image_files import write_idx, write_images, write_npz
from tests.support.own_data import PUBLIC_TABLES
from tests.support.tables import (
    ROWS_WITH_HEADER,
    create_workbook,
)

LABELS = np.array([0, 0, 1, 1, 1] * 4, np.uint8)
PIXELS = np.full((20, 8, 8), 51, np.uint8)


@pytest.fixture(params=["directory", "npz", "idx", "compressed idx"])
def image_set(request, tmp_path):
    if request.param == "directory":
        for label in (0, 1):
            write_images(tmp_path / str(label), PIXELS[label == LABELS])
        return tmp_path
    if request.param == "npz":
        return write_npz(tmp_path, images=PIXELS, labels=LABELS).rename(tmp_path / "set.bin")
    write_idx(tmp_path / "train-labels-idx1-ubyte", LABELS)
    encode = bytes if request.param == "idx" else gzip.compress
    return write_idx(tmp_path / "train-images-idx3-ubyte", PIXELS, encode)


@pytest.fixture
def ambiguous_workbook(tmp_path):
    rows = [[7, 8], ["a, mm", "b"], ["1,250", 2], ["3,750", 6]]
    (tmp_path / "t.xlsx").write_bytes(create_workbook(Old=ROWS_WITH_HEADER, New=rows))
    return tmp_path / "t.xlsx"


def run_inspect(capsys, path, *options):
    assert run_command(cli.main, "inspect", path, "--json", *options) is None
    return json.loads(capsys.readouterr().out)


def test_json_report_of_an_image_set_has_classes_and_mean(image_set, capsys):
    report = run_inspect(capsys, image_set)
    assert (report["classes"], report["mean"]) == ({"0": 8, "1": 12}, pytest.approx(0.2))


def test_text_report_of_an_image_set_has_the_count(image_set, capsys):
    assert run_command(cli.main, "inspect", image_set) is None
    assert "20 grey images" in capsys.readouterr().out


def test_table_options_are_rejected_for_an_image_set(image_set):
    assert "--label describe a table" in run_command(cli.main, "inspect", image_set, "--label", "")


def test_table_options_are_rejected_without_data(tmp_path):
    error = run_command(cli.main, "base", tmp_path / "model", "--sheet", "a")
    assert "--sheet describe a table" in error


def test_missing_path_is_reported(tmp_path):
    assert "Cannot read" in run_command(cli.main, "inspect", tmp_path / "typo")


def test_single_row_is_read_only_without_scaling(tmp_path, capsys):
    (path := tmp_path / "t.csv").write_text("x,y\n0.5,-0.25\n")
    report = run_inspect(capsys, path, "--scaling", "none")
    assert (report["rows"], report["mean"]) == (1, [0.5, -0.25])
    assert "'x' is constant" in run_command(cli.main, "inspect", path)


def test_command_takes_the_parsing_options(ambiguous_workbook, capsys):
    assert "--sheet Old" in run_command(cli.main, "inspect", ambiguous_workbook)
    options = ["--sheet", "New", "--header", "2", "--decimal", ".", "--columns", 'b,"a, mm"']
    assert run_inspect(capsys, ambiguous_workbook, *options)["mean"] == [4, 2500]


def test_from_table_takes_the_same_parsing_options(ambiguous_workbook):
    data = from_table(ambiguous_workbook, sheet="New", header=2, decimal=",")
    assert data.units.to_data(data.points).mean(dim=0).tolist() == pytest.approx([2.5, 4])


@pytest.mark.parametrize(
    ("name", "counts", "class_counts", "mean"),
    [
        ("DatasaurusDozen-Long.tsv", (1846, 0), [142] * 13, [54.2657, 47.8351]),
        ("penguins.csv", (342, 2), [151, 123, 68], [43.9219, 17.1512]),
        ("penguins_raw.csv", (342, 2), [151, 123, 68], [43.9219, 17.1512]),
    ],
)
def test_public_tables_have_their_known_counts(
    shared_data, capsys, name, counts, class_counts, mean
):
    x, y, label = PUBLIC_TABLES[name]
    report = run_inspect(capsys, shared_data / name, "--x", x, "--y", y, "--label", label)
    assert (report["rows"], report["dropped"]) == counts
    assert list(report["classes"].values()) == class_counts
    assert report["mean"] == pytest.approx(mean, abs=1e-4)
