"""Header detection, tables with two interpretations, and the options that select one."""

import pickle

import numpy as np
import pytest

from smallfm.data.column_selection import list_numeric_columns
from smallfm.data.sheet import Sheet
from tests.support.helpers import expect_error
from tests.support.tables import (
    ROWS_WITH_HEADER,
    create_workbook,
    expect_ambiguity,
    format_csv,
    format_test_id,
    parse_table,
    serialize_array,
)

CONTINENTS = ("Asia", "Europe", "Africa")
YEAR_ROWS = [[f"c{k}", CONTINENTS[k % 3], 40 + k % 5, 50 + k % 4, 60 + k % 3] for k in range(60)]
YEARS = ["Country", "Continent", 2000, 2010, 2020]
POPULATIONS = 'city,population,area\na,"336,652",442\nb,"146,702",498\n'
DUPLICATES = "Mean,SD,Mean,SD\n1,2,10,20\n3,6,30,60\n"
TWO_SHEETS = create_workbook(Data=ROWS_WITH_HEADER, Summary=[["n", "mean"], [60, 38], [50, 48]])


def get_axis_names(result):
    return [name for role, name in result.columns.items() if role != "label"]


@pytest.mark.parametrize(
    "content",
    [
        format_csv(YEARS, *YEAR_ROWS),
        format_csv(["Life expectancy", "by country"], YEARS, *YEAR_ROWS),
        create_workbook(data=[YEARS, *YEAR_ROWS]),
    ],
    ids=["csv", "title", "xlsx"],
)
def test_years_are_read_as_the_header(content):
    result = parse_table(content, columns=["*"])
    assert get_axis_names(result) == ["2000", "2010", "2020"]
    assert result.class_counts == dict.fromkeys(CONTINENTS, 20)
    assert result.mean == [42, 51.5, 61]
    assert "was read as the header" in result.notes[0]


@pytest.mark.parametrize("years", [[1850, 1900, 1950], [2020, 2050, 2100]])
def test_distant_years_are_read_as_the_header(years):
    result = parse_table(format_csv([*YEARS[:2], *years], *YEAR_ROWS), columns="*")
    assert len(result.data.points) == len(YEAR_ROWS)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("id,10,25\n1,1,2\n2,3,6\n", ["10", "25"]),
        ("site,2020-01-01,2020-02-01\np,1,2\nq,3,6\n", ["2020-01-01", "2020-02-01"]),
        (",2000,2010\np,1,2\nq,3,6\n", ["2000", "2010"]),
        ("a,b,c,d\nNA,NA,p,q\n1,2,p,q\n3,6,p,q\n", ["a", "b"]),
        ("p,q,1,\np,q,1,2\np,q,3,6\n", ["3", "4"]),
        ("p,q,1,2\nx,y,3,6\n", ["3", "4"]),
    ],
)
def test_header_is_distinguished_from_data(content, names):
    result = parse_table(content, columns=["*"], label="")
    assert (get_axis_names(result), result.mean) == (names, [2, 4])


def test_first_row_of_years_above_years_is_data():
    assert parse_table("1990,2005\n1980,2001\n").mean == [1985, 2003]


@pytest.mark.parametrize(
    ("content", "options", "key", "means"),
    [
        ("2000,2010\n1,2\n3,6\n", {}, "header", {1: [2, 4], "none": [668, 2018 / 3]}),
        ("0,1\n1,2\n5,6\n", {}, "header", {1: [3, 4], "none": [2, 3]}),
        (
            "400,450,500\n1,2,3\n4,7,4\n",
            {"columns": ["*"]},
            "header",
            {1: [2.5, 4.5, 3.5], "none": [135, 153, 169]},
        ),
        ("a,b\n2000,2010\n1.5,2\n2.5,7\n", {}, "header", {2: [2, 4.5], 1: [668, 673]}),
        (POPULATIONS, {}, "decimal", {".": [241677, 470], ",": [241.677, 470]}),
        (TWO_SHEETS, {}, "sheet", {"Data": [4, 1350], "Summary": [55, 43]}),
        (DUPLICATES, {"x": "mean", "y": "SD (1)"}, "x", {"Mean (1)": [2, 4], "Mean (2)": [20, 4]}),
        ("x,y,y\n1,2,7\n3,6,9\n", {}, "y", {"y (1)": [2, 4], "y (2)": [2, 8]}),
    ],
    ids=format_test_id,
)
def test_each_choice_resolves_the_ambiguity(content, options, key, means):
    error = expect_ambiguity(content, **options)
    assert (error.key, [value for value, _ in error.choices]) == (key, list(means))
    assert f"Choose with --{key} " in str(error)
    assert pickle.loads(pickle.dumps(error)).choices == error.choices
    for value, mean in means.items():
        assert parse_table(content, **options | {key: value}).mean == pytest.approx(mean)


def test_first_row_with_a_unique_class_is_ambiguous():
    content = format_csv(["Country", "Continent", 18, 65, 70], *YEAR_ROWS)
    assert expect_ambiguity(content, columns=["*"]).key == "header"


def test_header_option_skips_a_preamble_with_numbers():
    content = "Exported,2024,5\n" * 300 + "length,depth\n1,2\n3,6\n"
    result = parse_table(content, header="301")
    assert (get_axis_names(result), result.mean, result.notes) == (
        ["length", "depth"],
        [2, 4],
        [],
    )


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x,y\n1,2\n3,6\n", {"header": 0}, "counted from 1, or 'none', not 0"),
        ("x,y\n1,2\n3,6\n", {"header": True}, "counted from 1"),
        ("x,y\n1,2\n3,6\n", {"header": 9}, "past the last row"),
        ("x,y\n1,2\n3,6\n", {"decimal": ";"}, "decimal must be one of"),
        ("x,y\n1,2\n3,6\n", {"sheet": "Data"}, "--sheet does not apply"),
        (serialize_array(np.save, np.eye(2)), {"header": 1}, "--header does not apply"),
        (TWO_SHEETS, {"sheet": "Other"}, "no sheet called 'Other'.*'Data', 'Summary'"),
        ("a,b,c\n<5,<5,p\n1,2,p\n3,6,p\n", {}, "Row 2.*'<5' in column 'a'"),
        ("x;y\n1,5;2\n3;6\n", {"decimal": "."}, "Row 2.*'1,5'.*with --decimal '.'"),
        ("x;y\n1;2\n0.250;6\n", {"decimal": ","}, "Row 3.*'0.250'.*with --decimal ','"),
        ("x,y,a,b\n1,2,p,q\n3,4,p,q\n", {}, "--label a .*--label b .*--label ''"),
    ],
    ids=format_test_id,
)
def test_invalid_or_missing_option_raises(content, options, message):
    with expect_error(message):
        parse_table(content, **options)


def test_decimal_option_leaves_typed_numbers_unchanged():
    content = create_workbook(data=[["x", "y"], [1.125, "2,5"], [2.875, "1.000"]])
    assert parse_table(content, decimal=",").mean == [2, 501.25]


def test_sheet_with_late_numbers_is_among_the_choices():
    rows = [["x", "y"], *[[k, None] for k in range(250)], [1, 2], [3, 6]]
    content = create_workbook(Data=rows, Summary=[["n", "mean"], [60, 38], [50, 48]])
    assert expect_ambiguity(content).key == "sheet"
    assert parse_table(content, sheet="data").mean == [2, 4]


def test_two_numeric_worksheets_are_named_in_the_error():
    with expect_error("sheets.*'a', 'b'"):
        parse_table(create_workbook(a=ROWS_WITH_HEADER, b=ROWS_WITH_HEADER))


def test_duplicate_names_become_unique_and_selectable():
    names = ["Mean (1)", "SD (1)", "Mean (2)", "SD (2)"]
    assert list_numeric_columns(Sheet(DUPLICATES.encode(), "t")) == names
    assert parse_table(DUPLICATES, columns=names[::-1]).mean == [40, 20, 4, 2]


def test_numbering_of_duplicate_names_skips_existing_names():
    assert Sheet(b"a,a,a (1)\n1,2,4\n", "t").names == ["a (2)", "a (3)", "a (1)"]


def test_duplicate_label_columns_are_not_coordinates():
    result = parse_table("a,b,label,label\n1,2,5,7\n3,6,5,8\n", label="label (2)", columns=["*"])
    assert (result.data.classes, result.mean) == (("7", "8"), [2, 4])


def test_row_counter_without_a_header_is_ambiguous():
    error = expect_ambiguity("0,5,20\n1,9,30\n2,7,70\n", columns=["*"])
    assert [value for value, _ in error.choices] == [["2", "3"], ["1", "2", "3"]]
    assert "--columns 2,3 (it is an index)" in str(error)


def test_row_counter_with_a_placeholder_name_is_ambiguous():
    content = format_csv(["X", "a", "b"], *([k + 1, k % 3, k % 4] for k in range(20)))
    choices = [names for names, _ in expect_ambiguity(content, columns="*").choices]
    assert choices == [["a", "b"], ["X", "a", "b"]]
