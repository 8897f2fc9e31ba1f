"""Selection of a table's columns, rows and classes."""

import pandas as pd
import pytest

from smallfm import from_arrays
from smallfm.data.column_selection import suggest_columns
from smallfm.data.sheet import Sheet
from tests.support.helpers import expect_error
from tests.support.tables import create_workbook, format_csv, parse_table


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,1\n1.5,2\n2.5,6\n", {"rows": 2, "mean": [2, 4]}),
        ("land,2019,2020\na,1.5,2\na,2.5,6\n", {"rows": 2, "mean": [2, 4]}),
        ("Penguins, Palmer, Antarctica\na,b\n1,2\n3,6\n", {"rows": 2}),
        ('x,y,note\n1,2,"two\nlines"\n3,6,\n', {"rows": 2}),
        pytest.param("x,y,n\n" + "1,2,ok\n" * 200 + "3,6,\n" * 800, {"rows": 1000}, id="sparse"),
        ("1,2\n3,6\n", {"rows": 2, "classes": {}, "mean": [2, 4]}),
        (",a,b\n0,1,2\n1,3,6\n", {"mean": [2, 4]}),
        ("y,id,x\n2,7,1\n6,8,3\n", {"mean": [2, 4]}),
        (
            "x,y,label,note\nNA,2,a,\n1,2,a,NA\n3,6,None,\n5,5,,\n",
            {"dropped": 2, "classes": {"a": 1, "None": 1}},
        ),
        ('x,y\n"1,000.5",2\n"2,999.5",6\n', {"mean": [2000, 4]}),
        ("x;y\n1.000,5;2\n2.999,5;6\n", {"mean": [2000, 4]}),
        ("x, y, label\n1, 2, a \n3, 6, a\n   \n", {"classes": {"a": 2}, "dropped": 0}),
        ("x,y,\n1,2,\n3,6,\n", {"mean": [2, 4]}),
    ],
)
def test_columns_are_detected_without_options(text, expected):
    assert expected.items() <= parse_table(text).to_json().items()


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("a,b,c\n1,2,3\n4,5,6\n", (), "which columns.*'a', 'b', 'c'"),
        ("a,b\n1,2\n4,5\n", ("a", "z"), "no column called 'z'.*'a', 'b'"),
        ("a,b\n1,2\n4,5\n", ("a", "a"), "two different columns, but both are 'a'"),
        ("a,a,b\n1,2,3\n4,5,6\n", ("a", "b"), "more than one column"),
        ("x,y,a,b\n1,2,p,q\n3,4,p,q\n", (), "which column.*label.*'a', 'b'"),
        ("x,y\n1,2\n1,3\n", (), "'x' is constant"),
    ],
)
def test_invalid_column_selection_raises(text, columns, message):
    with expect_error(message):
        parse_table(text, *columns)


def test_column_names_match_in_either_unicode_form():
    assert parse_table("e\u0301,b,c\n1,2,3\n3,6,9\n", "é", "b").mean == [2, 4]


def test_cell_beside_a_worksheet_table_is_reported_and_ignored():
    rows = [[k % 9, k % 4, "ab"[k % 2]] for k in range(360)]
    for index in (2, 300):
        rows[index] = [*rows[index], None, "Mean", 38.2]
    result = parse_table(create_workbook(data=[["length", "depth", "kind"], *rows]))
    assert (result.class_counts, result.mean) == ({"a": 180, "b": 180}, [4, 1.5])
    assert "unnamed column 5 (text), unnamed column 6" in result.notes[0]


@pytest.mark.parametrize("index_name", [None, "Unnamed: 0", "index", "level_0", "ID", "Sample No."])
@pytest.mark.parametrize("names", [["a", "b"], [0, 1]])
@pytest.mark.parametrize("columns", [["*"], []])
def test_index_column_is_omitted_and_reported(index_name, names, columns):
    frame = pd.DataFrame([[5, 20], [9, 30], [7, 70]], columns=names).rename_axis(index_name)
    for ordered in (frame, frame[::-1]):
        result = parse_table(ordered.to_csv(), columns=columns)
        assert result.mean == [7, 40]
        assert f"{repr(index_name) if index_name else 'column 1'} (an index)" in result.notes[-1]


@pytest.mark.parametrize("name", ["CustomerID", "PassengerId", "...1"])
def test_index_column_with_a_common_name_is_omitted(name):
    content = format_csv([name, "a", "b"], *([k + 1, k % 3, k % 4] for k in range(20)))
    assert parse_table(content, columns="*").data.dim == 2


def test_measurements_with_index_like_names_or_values_are_kept():
    result = parse_table("day,heat index,id\n1,30,0.5\n2,35,1.5\n3,31,1\n", columns=["*"])
    assert (result.mean, result.notes) == ([2, 32, 1], [])


@pytest.mark.parametrize("step", [1, -1])
def test_column_selection_does_not_depend_on_row_order(step):
    header = ["a", "late", "price", "rate", "day", "kind"]
    rows = [
        [
            k % 10,
            "" if k < 250 else k % 7,
            f"${k}",
            f"{k}%",
            f"01.11.{1500 + k}",
            "pq"[k % 2] if k >= 210 else "",
        ]
        for k in range(600)
    ]
    content = format_csv(header, *rows[::step])
    result = parse_table(content, columns=["*"])
    assert result.columns == {"x": "a", "y": "late", "label": "kind"}
    assert (result.mean, len(result.dropped_rows)) == ([4.5, 3], 250)
    assert all(f"'{name}' (dates, or numbers with" in result.notes[0] for name in header[2:5])
    assert suggest_columns(Sheet(content.encode(), "t")) == ("a", "late", "kind")


@pytest.mark.parametrize("step", [1, -1])
def test_numbers_are_found_after_many_incomplete_rows(step):
    rows = [*[[7, ""]] * 250, [1, 2], [3, 6]]
    assert parse_table(format_csv(["a", "b"], *rows[::step])).mean == [2, 4]


@pytest.mark.parametrize("name", ["Gentoo\xa0penguin", "Gentoo  penguin", "Gentoo penguin\u200b"])
def test_invisible_differences_do_not_split_a_class(name):
    result = parse_table(f"x,y,label\n1,2,Gentoo penguin\n3,6,{name}\n")
    assert result.class_counts == {"Gentoo penguin": 2}
    assert from_arrays([[1, 2], [3, 6]], [name, "Gentoo penguin"]).classes == ("Gentoo penguin",)


def test_classes_that_differ_in_case_are_reported():
    assert "'Gentoo', 'gentoo'" in parse_table("x,y,label\n1,2,Gentoo\n3,6,gentoo\n").notes[0]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("name,a,b\np,1,2\nq,3,5\nTotal:,4,7\n", 4),
        ("id,x,y\n1,1,2\n2,3,6\nMean,2,4\nSource,,\n", 4),
        ("n,a,b\np,1,2\nq,3,5\nr,2,2\ns,4,1\nSumme,10,10\n", 6),
        ("x,y,label\n1,2,p\n3,4,p\n4,6,Total\n", 4),
    ],
)
def test_summary_row_raises(text, row):
    with expect_error(f"Row {row}.*looks like a summary"):
        parse_table(text)


@pytest.mark.parametrize("step", [1, -1])
def test_row_of_sums_raises_in_any_order(step):
    with expect_error("summary"):
        parse_table(format_csv(["a", "b"], *[[1, 2], [3, 5], [2, 2], [4, 1], [10, 10]][::step]))
