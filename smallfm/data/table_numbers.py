"""Parse cells as numbers, with either decimal mark and with thousands separators."""

import io
import re
from csv import QUOTE_NONE

import numpy as np
import pandas as pd

from smallfm.core.errors import format_value
from smallfm.data.ambiguity import AmbiguousTableError
from smallfm.data.table_cells import DATE, GROUP_SPACE, QUANTITY

DECIMAL_MARKS = (".", ",")
# Matches after a point or comma that cannot be a thousands separator.
NOT_GROUPING = (
    r"(?:(?!\d{3}\b)"  # 1.25
    r"|(?<!\d.)|(?<=\b0.)"  # .250 and 0.250
    r"|(?<=\d{4}.)"  # 1234.250
    r"|(?<=,\d{3}\.)|(?<=\.\d{3},))"  # the last mark of 1,234.250 and 1.234,250
)


def parse_numbers(
    cells: pd.DataFrame, title: str, separator: str, decimal: str | None
) -> np.ndarray:
    """Return an array of the shape of `cells`, with NaN for each cell that is not a number."""
    columns = ["\0".join(cells[column].tolist()) for column in cells]
    text = "\0".join(columns).replace("\n", " ").replace("\0", "\n").replace("−", "-") + "\n"
    if decimal is None:
        grouping = [mark for mark in DECIMAL_MARKS if _is_grouping(mark, columns, title, separator)]
    else:
        grouping = [mark for mark in DECIMAL_MARKS if mark != decimal]
        # With decimal=".", 1,5 is an invalid cell and not 15.
        text = re.sub(f"[{grouping[0]}]{NOT_GROUPING}", "?", text)
    for mark in DECIMAL_MARKS:
        text = text.replace(mark, "" if mark in grouping else ".")
    return _parse_lines(text).reshape(len(columns), -1).T


def suggest_correction(cell: str) -> str:
    """Return the end of the error message for a cell that is not a number."""
    if DATE.match(cell):
        return ": the column holds dates or times. Save them as numbers, such as days"
    if QUANTITY.match(cell) and (unit := re.sub(r"[-+−()\d.,．\s]", "", cell)):
        return f". Save the column without the {format_value(unit)}"
    return ""


def _parse_lines(text: str) -> np.ndarray:
    try:
        lines = io.BytesIO(text.encode())
        frame = pd.read_csv(
            lines, dtype=float, names=[0], skip_blank_lines=False, quoting=QUOTE_NONE
        )
        return frame[0].to_numpy(np.float64)
    except ValueError:
        return pd.to_numeric(re.sub(GROUP_SPACE, "", text).split("\n")[:-1], "coerce") * 1.0


def _is_grouping(mark: str, columns: list[str], title: str, separator: str) -> bool:
    """Whether `mark` separates thousands in `columns`, whose cells are joined by NUL."""
    text = "\0".join(columns)
    if mark not in text or re.search(f"[{mark}]{NOT_GROUPING}", text):
        return False
    is_conventional = mark == ("," if separator == ";" else ".")
    is_only_mark = ("," if mark == "." else ".") not in text
    if (
        is_conventional
        and is_only_mark
        and not any(_has_mixed_formats(column, mark, separator) for column in columns)
    ):
        return False
    precedes_another_mark = re.search(rf"[{mark}]\d{{3}}[.,]", text)
    if precedes_another_mark or (mark == "," and re.search(rf"\.{NOT_GROUPING}", text)):
        return True
    example = re.findall(rf"\d+[{mark}]\d+", text)[0]
    values = {True: example.replace(mark, "."), False: example.replace(mark, "")}
    raise AmbiguousTableError(
        f"In {title}, it is unclear whether the {mark!r} in {format_value(example)} marks decimals"
        " or thousands.",
        "decimal",
        [
            (decimal, f"{example} is {float(values[decimal == mark]):.10g}")
            for decimal in DECIMAL_MARKS
        ],
    )


def _has_mixed_formats(column: str, mark: str, separator: str) -> bool:
    """Whether 950 and 1.250 both occur: a writer that omits .000 would have written 1.25."""
    pattern = rf"[{mark}]\d\d0" if separator in ",;" else f"[{mark}]"
    return bool(re.search(pattern, column) and re.search(r"\0[-+]?\d+\0", f"\0{column}\0"))
