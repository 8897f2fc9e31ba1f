"""File formats, encodings, separators, number formats and size limits of tables."""

import csv
import io
import unicodedata
import zipfile
from datetime import date

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

from smallfm import from_arrays, from_table
from tests.support.helpers import expect_error
from tests.support.tables import (
    ROWS,
    ROWS_WITH_HEADER,
    create_workbook,
    format_test_id,
    parse_table,
    serialize_array,
)

FORMATS = {
    "savetxt": serialize_array(np.savetxt, ROWS, header="x y label"),
    "commas": serialize_array(np.savetxt, ROWS, header="x,y,label", delimiter=","),
    "comments": serialize_array(np.savetxt, ROWS, header="seed 1 of 20 runs\nx y label"),
    "aligned": " x     y label \n 1.125 950\t0\n\n 2.375  1250 1 \n 4 2400 2\n8.5 800 0\n",
    "spaces and commas": "x y label\n1,125 950 0\n2,375 1250 1\n4 2400 2\n8,5 800 0\n",
    "French": "x;y;label\n1,125;950;0\n2,375;1\u202f250;1\n4;2 400;2\n8,5;800;0\n",
    "xlsx": create_workbook(
        cover=[["Survey"]], data=[["Survey", "of 2009"], [], *ROWS_WITH_HEADER]
    ),
    "hidden sheet": create_workbook(hidden=["old"], old=[[1, 2], [3, 4]], data=ROWS_WITH_HEADER),
    "records": serialize_array(np.save, np.rec.fromrecords(ROWS, names="x,y,label")),
}
ROWS_WITH_TEXT_LABELS = [
    [1.5, 20.25, "Adélie"],
    [2.5, -3.0, "NA"],
    [4.0, 7.0, "007"],
    [8.0, 1.75, "a, b; c"],
    [9, 4, "NA"],
]
CYRILLIC_TABLE = "x,y,label\n1,2,Москва\n3,4,b\n"


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_dataset(name):
    result = parse_table(FORMATS[name])
    assert result.columns == {"x": "x", "y": "y", "label": "label"}
    assert (result.data.classes, result.notes) == (("0", "1", "2"), [])
    assert torch.equal(result.data.points, from_arrays(np.array(ROWS)[:, :2]).points)


def test_npy_columns_are_numbered_from_one():
    result = parse_table(serialize_array(np.save, np.asfortranarray(ROWS)), "1", "2", "3")
    assert (result.mean, result.data.classes, result.notes) == ([4, 1350], ("0", "1", "2"), [])


@given(
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    decimal=st.sampled_from(".,"),
    set_case=st.sampled_from([str.lower, str.upper, str.title]),
    preamble=st.sampled_from([[], [[]], [["Field notes"], []], [["Survey", "2009"], ["", "", ""]]]),
    blank_rows=st.sampled_from([[], [[]], [["", "", ""]]]),
    columns=st.sampled_from([(), ("length", "depth", "kind")]),
)
def test_result_is_independent_of_the_csv_dialect(
    separator, encoding, newline, quoting, decimal, set_case, preamble, blank_rows, columns
):
    rows = [
        [str(x).replace(".", decimal), str(y).replace(".", decimal), label]
        for x, y, label in ROWS_WITH_TEXT_LABELS
    ]
    header = map(set_case, ["length", "depth", "kind"])
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting)
    writer.writerows([*preamble, header, *rows[:2], *blank_rows, *rows[2:], *blank_rows])
    encoding_option = "cp1252" if encoding == "cp1252" else None
    result = parse_table(text.getvalue().encode(encoding), *columns, encoding=encoding_option)
    expected = {
        "rows": 5,
        "dropped": 0,
        "classes": {"Adélie": 1, "NA": 2, "007": 1, "a, b; c": 1},
        "mean": [5, 6],
    }
    assert expected.items() <= result.to_json().items()


@given(
    name=st.text(st.characters(categories=["L"]), min_size=1, max_size=6),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
)
def test_unicode_class_names_are_decoded(name, encoding):
    raw = f"x,y,label\n1,2,{name}\n3,4,{name}\n".encode(encoding)
    assert parse_table(raw).class_counts == {unicodedata.normalize("NFC", name): 2}


def test_encoding_option_decodes_the_file(tmp_path):
    (tmp_path / "t.csv").write_text(CYRILLIC_TABLE, "cp1251")
    assert from_table(tmp_path / "t.csv", encoding="cp1251").classes == ("Москва", "b")


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (FORMATS["xlsx"], "cp1251", "does not apply"),
        (CYRILLIC_TABLE.encode("utf-8-sig"), "cp1251", "not a text table in 'cp1251'"),
        (CYRILLIC_TABLE, "russian", "not a text table in 'russian'"),
        (CYRILLIC_TABLE.encode("cp1251"), None, "--encoding.*cp1251"),
        ("x,y\n1,2\n3,4\n".encode("utf-16-le"), None, "--encoding.*utf-16-le"),
    ],
    ids=format_test_id,
)
def test_wrong_encoding_raises(content, encoding, message):
    with expect_error(message):
        parse_table(content, encoding=encoding)


@pytest.mark.parametrize(
    ("content", "mean"),
    [
        ("x,y\n1.250,2.400\n3.750,1.600\n", [2.5, 2]),
        ("x;y\n1,250;2,400\n3,750;1,600\n", [2.5, 2]),
        ("x;y\n1.250;0.5\n3.750;1.5\n", [2.5, 1]),
        ("x;y\n950;1\n1.999.050;3\n", [1e6, 2]),
        ("x,y\n0.00000000000000000001,1\n0.00000000000000000003,3\n", [2e-20, 2]),
        ("1,5 2,5\n2,5 3,5\n", [2, 3]),
        ("1,2,room 3 4\n3,6,room 5 9\n", [2, 4]),
        ("day,a,b\n2024-01-01,1,2\n2024-01-02,3,6\n", [2, 4]),
        (create_workbook(data=[["x", "y"], [1.125, 950], [3, 1.125]]), [2.0625, 475.5625]),
    ],
    ids=format_test_id,
)
def test_separator_and_decimal_mark_are_detected(content, mean):
    assert parse_table(content).mean == pytest.approx(mean, abs=0, rel=1e-9)


@pytest.mark.parametrize(
    ("content", "example"),
    [
        ("a;b\n25;950\n31;1.250\n", "1.250"),
        ("a;b\n25;3.951\n31;1.251\n", "3.951"),
        ("a\tb\n25\t950\n31\t1.251\n", "1.251"),
        ("a,b\n25,950\n31,1.250\n", "1.250"),
        ("a;b\n25;950\n31;1,250\n", "1,250"),
        ("a\tb\n2,5\t3.951\n3,5\t1.251\n", "3.951"),
        ("x;y\n1,5;2.125\n2,5;3.250\n", "2.125"),
        ("x\ty\n1,250\t2\n3,500\t4\n", "1,250"),
        ("a,b\n" + "".join(f"{k},9{k % 9}\n" for k in range(300)) + "7,1.250\n", "1.250"),
    ],
    ids=format_test_id,
)
def test_ambiguous_decimal_mark_raises(content, example):
    with expect_error(f"'{example}' marks decimals or thousands"):
        parse_table(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("day,price\n2023-11-01,10.0\n2023-11-02,10.1\n", "'day'.*holds dates"),
        ('day,price\n"Jan 5, 2024",10.0\n"Jan 6, 2024",10.1\n', "'day'.*holds dates"),
        ("Tag;Preis\n01.11.2023;10,5\n02.11.2023;11\n", "'Tag'.*holds dates"),
        (
            create_workbook(a=[["day", "n"], [date(2024, 1, 1), 1], [date(2024, 1, 2), 2]]),
            "holds dates",
        ),
        ('item,price,n\na,"$1,234.00",4\nb,$9.50,2\n', r"'price'.*without the '\$'"),
        ("share,n\n45%,4\n12%,2\n", "'share'.*without the '%'"),
        ("x,y,label\n?,?,a\n1,2,a\n3,4,a\n", "Row 2.*not a finite number"),
        ("x,y\n1,2\n2,inf\n", "Row 3.*not a finite number"),
        ("x,y\n1,2\n\n2,3\n3,tall\n", "Row 5.*'tall'.*not a finite number"),
    ],
    ids=format_test_id,
)
def test_non_numeric_cell_raises(content, message):
    with expect_error(message):
        parse_table(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows with two numbers"),
        ("x y z\n1 2 3\n4 6\n7 8 9\n", "Row 3.*fewer"),
        ("x,y\n1,2\n2,5,3,1\n", "Row 3.*more cells"),
        ('x,y,n\n1,2,"big\n2,3,ok\n5,5,"small\n6,7,ok\n7,8,ok', "Row 2.*unmatched quote"),
        (b"PK\x03\x04\x00\x00\xff\x81", "Cannot read t as .xlsx"),
        (FORMATS["xlsx"][:-200], "Cannot read"),
        (serialize_array(np.save, np.array(ROWS, object)), "allow_pickle=False"),
        (serialize_array(np.save, np.arange(5.0)), r"shape \(5,\)"),
        (serialize_array(np.save, np.zeros((5, 2, 2))), r"shape \(5, 2, 2\)"),
    ],
    ids=format_test_id,
)
def test_malformed_file_raises(content, message):
    with expect_error(message):
        parse_table(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x,y\n" + b"1,2\n" * 5_100_000, "limit of 5,000,000"),
        ("x,y" + ",z" * 3000 + "\n1,2\n3,4", "2,000 columns"),
        (serialize_array(np.save, np.zeros((2, 3000))), "2,000 columns"),
        ("x,y" + ",z" * 1500 + "\n1,2" * 99_000, "a few cells"),
        ("x,y,label\n" + "".join(f"{k},{-k},c{k}\n" for k in range(65)), "limit is 64"),
    ],
    ids=["rows", "columns", "array columns", "padding", "classes"],
)
def test_table_beyond_a_limit_raises(content, message):
    with expect_error(message):
        parse_table(content)


def test_file_larger_than_max_bytes_raises():
    with expect_error("^t is larger than the limit of 1,000 bytes"):
        parse_table(FORMATS["xlsx"], max_bytes=1_000)


def test_decompressed_size_is_limited_to_twenty_times_max_bytes():
    padded = io.BytesIO(FORMATS["xlsx"])
    with zipfile.ZipFile(padded, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", " " * 300_000)
    sparse = create_workbook(data=[{1: k, 2: -k, 1999: 0} for k in range(110)])
    for content in (padded.getvalue(), sparse):
        with expect_error("Decompressed.*limit of 200,000"):
            parse_table(content, max_bytes=10_000)
    assert parse_table(padded.getvalue(), max_bytes=20_000).mean == [4, 1350]


def test_from_table_emits_the_notes_as_warnings_at_the_caller(tmp_path):
    (tmp_path / "t.csv").write_text(text := "x,y,label\n1,2,NA\n,3,a\n3,6,a\n")
    with pytest.warns(UserWarning) as caught:
        from_table(tmp_path / "t.csv")
    assert [str(warning.message) for warning in caught] == str(parse_table(text)).splitlines()[2:]
    assert [warning.filename for warning in caught] == [__file__] * 2
