"""Ambiguous tables, as the "Your own" tab uploads them."""

import io
import zipfile

import numpy as np
import pytest

from smallfm import from_table
from smallfm.demo import sketches
from tests.support.sketches import create_table_source, create_workbook, extract_archive

ROWS = [[k + 0.5, k * k % 11] for k in range(12)]
THOUSANDS = "people,area\n" + "".join(f'"{k + 1},652",{k * k % 11}\n' for k in range(12))
YEARS = "Country,Continent,2000,2010,2020\n" + "".join(
    f"c{k},{('Asia', 'Europe', 'Africa')[k % 3]},{40 + k % 13},{50 + k % 17},{60 + k % 19}\n"
    for k in range(60)
)


def describe_table(content, **fields):
    return sketches.describe_source(create_table_source(content, **fields))


def get_option(description, key):
    return next(option for option in description["lists"]["options"] if option["key"] == key)


parametrize_ambiguities = pytest.mark.parametrize(
    ("content", "key", "value", "first_row"),
    [
        (create_workbook([[1, 2], [5, 3]], [["a", "b"], *ROWS]), "sheet", "Second", [0.5, 0]),
        (THOUSANDS, "decimal", ".", [1652, 0]),
        (THOUSANDS, "decimal", ",", [1.652, 0]),
        ("2000,2010\n42,55\n51,69\n40,64\n", "header", 1, [42, 55]),
        ("2000,2010\n1042,55\n51,1069\n40,64\n", "header", "none", [2000, 2010]),
        ("größe,höhe\n1,2\n3,5\n4,1\n".encode("cp1252"), "encoding", "cp1252", [1, 2]),
    ],
    ids=["sheet", "point", "comma", "header", "no header", "encoding"],
)


@parametrize_ambiguities
def test_ambiguity_error_names_control_and_lists_choices(content, key, value, first_row):
    unresolved = describe_table(content)
    option = get_option(unresolved, key)
    assert f"under “{option['title']}”" in unresolved["error"] and "--" not in unresolved["error"]
    assert value in dict(option["choices"])


@parametrize_ambiguities
def test_selected_option_applies_to_sketch_and_download(content, key, value, first_row, tmp_path):
    description = describe_table(content, options={key: value})
    option = get_option(description, key)
    assert len(option["choices"]) > 1 and option["choices"][option["selectedIndex"]][0] == value
    extract_archive(tmp_path, create_table_source(content, options={key: value}))
    data = from_table(tmp_path / "points.csv")
    assert np.allclose(data.points, description["sketches"][0]["points"], atol=1e-4)
    assert data.units.to_data(data.points)[0].tolist() == pytest.approx(first_row, abs=1e-3)


def test_unknown_sheet_is_reported_as_unselected():
    description = describe_table(create_workbook(ROWS, ROWS), options={"sheet": "Third"})
    assert get_option(description, "sheet")["selectedIndex"] is None
    assert "Choose under “Sheet”" in description["error"]


def test_header_of_years_is_detected_with_note():
    description = describe_table(YEARS)
    assert description["lists"]["numeric"] == ["2000", "2010", "2020"]
    assert [len(sketch["points"]) for sketch in description["sketches"]] == [60, 20, 20, 20]
    assert "set “Header” to none" in " ".join(description["notes"])


def test_header_option_overrides_detection():
    assert describe_table(YEARS, options={"header": "none"})["lists"]["numeric"] == ["3", "4", "5"]


def test_errors_name_controls_and_not_command_line_options():
    for content, options, title in (
        ("a,b\n1,2\n3,5,7\n4,1\n", {}, "Header"),
        ("a,b\n1,2\n3,5\n", {"header": 30}, "Header"),
        ("a;b\n1,5;2\n3;5\n", {"decimal": "."}, "Decimal mark"),
    ):
        error = describe_table(content, options=options)["error"]
        assert f"“{title}”" in error and "--" not in error


def test_columns_with_duplicate_names_are_selectable():
    content = "Mean,SD,Mean,SD\n1,2,30,4\n2,5,10,9\n4,1,20,8\n"
    first, deviation, second, _ = describe_table(content)["lists"]["numeric"]
    for name, expected in ((first, [1, 2, 4]), (second, [30, 10, 20])):
        source = create_table_source(content, x=name, y=deviation, label="")
        assert sketches.read_source(source).points[:, 0].tolist() == expected


def test_comment_cell_beside_table_drops_no_row():
    rows = [["a", "b"], *ROWS[:3], [*ROWS[3], None, "checked, twice"], *ROWS[4:]]
    assert len(describe_table(create_workbook(rows))["sketches"][0]["points"]) == len(ROWS)


def test_no_break_space_does_not_split_class():
    content = "x,y,label\n1,2,Gentoo penguin\n3,5,Gentoo\xa0penguin\n4,1,Adelie\n"
    names = [sketch["name"] for sketch in describe_table(content)["sketches"]]
    assert names == [None, "Gentoo penguin", "Adelie"]


@pytest.fixture(scope="module")
def lists_with_index_column():
    rows = "".join(f"{k},{k % 7},{k * k % 11},{k % 13 if k >= 250 else ''}\n" for k in range(300))
    return describe_table(f"Unnamed: 0,a,b,late\n{rows}")["lists"]


def test_index_column_is_not_guessed_as_axis(lists_with_index_column):
    assert lists_with_index_column["chosen"] == ("a", "b", "")


def test_column_with_leading_blanks_is_listed_as_numeric(lists_with_index_column):
    assert "late" in lists_with_index_column["numeric"]


@pytest.mark.integration
def test_workbook_above_upload_limit_only_when_decompressed_is_read():
    values = np.random.default_rng(0).normal(size=(16_000, 10)).round(1).tolist()
    content = create_workbook([list("abcdefghij"), *values])
    parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
    assert (
        len(content) < 2**20 and sum(part.file_size for part in parts) > sketches.MAX_UPLOAD_BYTES
    )
    assert describe_table(content)["notes"][0].startswith("16,000 rows")


def test_points_hash_depends_on_columns_and_not_on_labels():
    def get_hash(x, label):
        return describe_table(YEARS, x=x, y="2020", label=label)["pointsHash"]

    assert get_hash("2000", "") == get_hash("2000", "Continent") != get_hash("2010", "")


def test_points_hash_is_stable():
    """Visitors' rewards are stored under it."""
    assert describe_table("x,y\n1,2\n3,5\n4,1\n")["pointsHash"] == "a17934f05f4d7fdd"
