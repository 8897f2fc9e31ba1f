"""Build and parse tables in memory."""

import io

import openpyxl
import pytest

from smallfm.data.ambiguity import AmbiguousTableError
from smallfm.data.tables import read_table

ROWS = [[1.125, 950, 0], [2.375, 1250, 1], [4, 2400, 2], [8.5, 800, 0]]
ROWS_WITH_HEADER = [["x", "y", "label"], *ROWS]


def parse_table(content, *columns, **options):
    raw = content if isinstance(content, bytes) else content.encode()
    return read_table(raw, "t", *columns, **options)


def expect_ambiguity(content, **options):
    with pytest.raises(AmbiguousTableError) as caught:
        parse_table(content, **options)
    return caught.value


def format_csv(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def format_test_id(value):
    return str(value)[:20] if not isinstance(value, bytes) else "bytes"


def serialize_array(save, array, **options):
    save(file := io.BytesIO(), array, **options)
    return file.getvalue()


def create_workbook(hidden=(), **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(file := io.BytesIO())
    return file.getvalue()
