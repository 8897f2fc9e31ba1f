"""Convert the bytes of a text table, an .xlsx workbook or a .npy array to delimited text."""

import csv
import io
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
lazy import openpyxl

from smallfm.core.errors import SmallFMError, format_value, get_first_line
from smallfm.data.ambiguity import AmbiguousTableError
from smallfm.data.table_cells import NUMBER, count_matches, fold_name

MAX_BYTES = 2**30
MAX_COLUMNS = 2_000
MAX_EXPANSION = 20  # the decompressed size limit, as a multiple of the file size limit
XLSX = b"PK\x03\x04"
NPY = b"\x93NUMPY"
BYTE_ORDER_MARKS = {b"\xef\xbb": "utf-8", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}


@dataclass(frozen=True)
class TableText:
    """`column_count` is 0 for a text file. Otherwise the text is CSV, at most that wide."""

    text: str
    column_count: int = 0


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    """Read a file of at most `max_bytes`."""
    try:
        check_size(path.name, path.expanduser().stat().st_size, max_bytes)
        return path.expanduser().read_bytes()
    except OSError as error:
        raise SmallFMError(f"Cannot read {path}: {error.strerror}.") from error


def check_size(title: str, size: float, limit: int, unit: str = "bytes") -> None:
    if size > limit:
        raise SmallFMError(f"{title} is larger than the limit of {limit:,} {unit}.")


def convert_to_text(
    raw: bytes,
    title: str,
    max_bytes: int,
    encoding: str | None,
    sheet: str | None,
    decimal: str | None,
) -> TableText:
    """Convert a file of at most `max_bytes`. Typed numbers are written with `decimal`."""
    check_size(title, len(raw), max_bytes)
    if sheet is not None and not raw.startswith(XLSX):
        raise SmallFMError(f"{title} is not an .xlsx file, so --sheet does not apply.", "sheet")
    if not raw.startswith((XLSX, NPY)):
        return TableText(_decode_text(raw, title, encoding))
    if encoding is not None:
        raise SmallFMError(f"{title} is not a text file, so --encoding does not apply.")
    max_decompressed_bytes = min(MAX_EXPANSION * max_bytes, MAX_BYTES)
    try:
        if raw.startswith(NPY):
            return _write_csv(_iterate_array_rows(raw), title, max_decompressed_bytes, decimal)
        return _convert_workbook(raw, title, max_decompressed_bytes, sheet, decimal)
    except SmallFMError:
        raise
    except Exception as error:  # openpyxl and NumPy raise many types for a corrupt file
        raise SmallFMError(
            f"Cannot read {title} as .xlsx or .npy. {get_first_line(error)}"
        ) from error


def _decode_text(raw: bytes, title: str, encoding: str | None) -> str:
    encoding = BYTE_ORDER_MARKS.get(raw[:2], "utf-8") if encoding is None else encoding
    with suppress(LookupError, ValueError):
        text = io.TextIOWrapper(io.BytesIO(raw), encoding).read().removeprefix("\ufeff")
        if "\0" not in text and (raw[:2] not in BYTE_ORDER_MARKS or "utf" in encoding.lower()):
            return text
    raise SmallFMError(
        f"{title} is not a text table in {format_value(encoding)}. Save it as CSV in UTF-8, or"
        " give --encoding, such as cp1252 (Western), cp1251 (Cyrillic), shift_jis, gbk or"
        " utf-16-le.",
        key="encoding",
    )


def _iterate_array_rows(raw: bytes) -> Iterable[Sequence[Any]]:
    array = np.load(io.BytesIO(raw), allow_pickle=False)
    if array.ndim != (1 if array.dtype.names else 2) or not 0 < array[:1].size <= MAX_COLUMNS:
        raise ValueError(f"It takes up to {MAX_COLUMNS:,} columns, not shape {array.shape}.")
    names = array.dtype.names or range(1, array.shape[1] + 1)
    return chain([names], (row.tolist() for row in array))


def _convert_workbook(
    raw: bytes, title: str, max_bytes: int, sheet: str | None, decimal: str | None
) -> TableText:
    """Convert the worksheet called `sheet`, or else the only visible one that holds numbers."""
    parts = zipfile.ZipFile(io.BytesIO(raw)).infolist()
    check_size(f"Decompressed, {title}", sum(part.file_size for part in parts), max_bytes)
    workbook = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
    if sheet is None:
        worksheets = [worksheet for worksheet in workbook if worksheet.sheet_state == "visible"]
    else:
        worksheets = [_find_worksheet(workbook.worksheets, title, str(sheet))]
    tables: dict[str, TableText] = {}
    for worksheet in worksheets:
        worksheet.reset_dimensions()  # some programs record a wrong size
        used_bytes = sum(len(table.text) for table in tables.values())
        tables[worksheet.title] = _write_csv(
            worksheet.values, title, max_bytes, decimal, used_bytes
        )
    numeric = {name: table for name, table in tables.items() if _has_numeric_row(table.text)}
    if len(numeric) > 1:
        raise AmbiguousTableError(
            f"{title} has numbers on the sheets {format_value(list(numeric))}.",
            "sheet",
            [(name, f"{name}, {table.text.count('\n'):,} rows") for name, table in numeric.items()],
        )
    candidates = (numeric or tables).values()
    return max(candidates, key=lambda table: len(table.text), default=TableText(""))


def _find_worksheet(worksheets: list[Any], title: str, name: str) -> Any:
    matches = [sheet for sheet in worksheets if sheet.title == name] or [
        sheet for sheet in worksheets if fold_name(sheet.title) == fold_name(name)
    ]
    if len(matches) != 1:
        names = ", ".join(format_value(sheet.title) for sheet in worksheets)
        raise SmallFMError(
            f"{title} has no sheet called {format_value(name)}. Its sheets: {names}.", "sheet"
        )
    return matches[0]


def _has_numeric_row(text: str) -> bool:
    return any(count_matches(NUMBER, row) >= 2 for row in csv.reader(io.StringIO(text)))


def _write_csv(
    rows: Iterable[Sequence[Any]], title: str, max_bytes: int, decimal: str | None, size: int = 0
) -> TableText:
    """Write one line for each row. `size` is how much of `max_bytes` is already used."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    column_count = 1
    for row in rows:
        size += writer.writerow([_format_cell(cell, decimal or ".") for cell in row])
        check_size(f"Decompressed, {title}", size, max_bytes)
        for index in range(column_count, len(row)):
            if row[index] is not None:  # a formatted empty cell is not a column
                column_count = index + 1
    return TableText(text.getvalue(), column_count)


def _format_cell(cell: Any, decimal: str) -> Any:
    if isinstance(cell, float):
        return repr(cell).replace(".", decimal)
    return " ".join(cell.splitlines()) if isinstance(cell, str) else cell
