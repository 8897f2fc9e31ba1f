"""Requests for the tests of the "Your own" tab."""

import base64
import io
import math
import zipfile

import openpyxl

from smallfm.demo.sketch_archive import create_archive

CIRCLE = [[0.6 * math.cos(index / 10), 0.6 * math.sin(index / 10)] for index in range(64)]
CP1252_TABLE = "größe,höhe\n1,2\n3,5\n4,1\n".encode("cp1252")
THREE_COLUMN_TABLE = b"a,b,c\n" + b"".join(
    b"%d.5,-%d,%d\n" % (row, row * row, row * 7 % 20) for row in range(20)
)


def create_table_source(content, **fields):
    content = content.encode() if isinstance(content, str) else content
    return {"table": base64.b64encode(content).decode(), **fields}


def create_workbook(*sheets, names=("First", "Second")):
    """An .xlsx file with one worksheet for each list of rows."""
    workbook = openpyxl.Workbook(write_only=True)
    for name, rows in zip(names, sheets, strict=False):
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def extract_archive(output_directory, source, bumps=(), choices=()):
    request = {"source": source, "bumps": list(bumps), "choices": list(choices)}
    zipfile.ZipFile(io.BytesIO(create_archive(request))).extractall(output_directory)
