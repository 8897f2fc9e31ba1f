"""Detect rows of totals or means among a table's data."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from smallfm.core.errors import SmallFMError
from smallfm.data.sheet import Sheet
from smallfm.data.table_cells import NUMBER, count_matches, is_missing

SUMMARY_NAME = re.compile(r"(?i)\W*((grand |sub)?totals?|sum|mean|average)\W*")
RELATIVE_TOLERANCE = 1e-3
MIN_ROWS_FOR_SUM_CHECK = 5


def list_row_name_columns(sheet: Sheet) -> Sequence[int]:
    """List where a summary row would have its name: the first column, and the first of text."""
    for index in range(len(sheet.names)):
        cells = [row[index] for row in sheet.layout.sample if index < len(row)]
        if 2 * count_matches(NUMBER, cells) <= sum(not is_missing(cell) for cell in cells):
            return [0, index]
    return [0]


def check_no_summary_row(title: str, cells: pd.DataFrame, values: np.ndarray) -> None:
    """Raise for a row at either end with a unique name such as Total, or for any row of sums.

    `cells` and `values` hold the text and the numbers of the same rows, at least one.
    """
    rows = cells.index
    summary_rows = [
        row
        for (row, column), cell in cells.loc[rows[:1].union(rows[-3:])].stack().items()
        if SUMMARY_NAME.fullmatch(cell) and (cells[column] == cell).sum() == 1
    ]
    if len(values) >= MIN_ROWS_FOR_SUM_CHECK:
        largest = abs(values[:, 0]).argmax()
        total, others = values[largest], np.delete(values, largest, axis=0)
        is_sum = np.allclose(others.sum(axis=0), total, RELATIVE_TOLERANCE, 0)
        if is_sum and (abs(total) > abs(others).max(axis=0)).all():
            summary_rows.append(rows[largest])
    if summary_rows:
        raise SmallFMError(
            f"Row {summary_rows[0]} of {title} looks like a summary of the rest. Remove it."
        )
