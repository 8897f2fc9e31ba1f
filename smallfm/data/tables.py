"""Read a table as a dataset, and report the rows and columns that were left out."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from smallfm.core.errors import SmallFMError, format_value
from smallfm.data.arrays import create_scaled_dataset
from smallfm.data.column_selection import (
    EVERY_COLUMN,
    MIN_LABELLED_FRACTION,
    describe_omitted_columns,
    select_axes,
    select_columns,
    select_label,
)
from smallfm.data.dataset import Dataset
from smallfm.data.formatting import format_truncated_list
from smallfm.data.sheet import Sheet
from smallfm.data.summary_rows import check_no_summary_row, list_row_name_columns
from smallfm.data.table_cells import NUMBER, count_matches, is_missing
from smallfm.data.table_formats import MAX_BYTES, read_bytes

MIN_SPAN_FRACTION = 0.2  # of a column's range, that its trimmed range should cover


@dataclass(frozen=True)
class TableParseResult:
    """A dataset, with the columns that it came from and the rows that were dropped.

    `points` and `labels` are the usable rows as the table has them, outliers included.
    """

    data: Dataset
    points: np.ndarray
    labels: np.ndarray | None
    columns: dict[str, str | None]
    mean: list[float]
    dropped_rows: list[int]
    notes: list[str]

    @property
    def class_counts(self) -> dict[str, int]:
        return dict(zip(self.data.classes, self.data.labels.bincount().tolist(), strict=False))

    def to_json(self) -> dict[str, Any]:
        return {
            "rows": len(self.data.points),
            "dropped": len(self.dropped_rows),
            "classes": self.class_counts,
            "mean": self.mean,
            "columns": self.columns,
            "notes": self.notes,
        }

    def __str__(self) -> str:
        columns = [f"{role} = {format_value(name)}" for role, name in self.columns.items() if name]
        classes = [f"{format_value(name)} {count:,}" for name, count in self.class_counts.items()]
        mean = ", ".join(f"{value:.6g}" for value in self.mean)
        lines = [
            f"Read {len(self.data.points):,} rows, with {', '.join(columns)}.",
            f"Mean: ({mean}). Classes: {', '.join(classes) or 'none'}.",
        ]
        return "\n".join(lines + self.notes)


def from_table(
    path: str | Path,
    x: str | None = None,
    y: str | None = None,
    label: str | None = None,
    encoding: str | None = None,
    columns: Sequence[str] = (),
    *,
    sheet: str | None = None,
    header: int | str | None = None,
    decimal: str | None = None,
) -> Dataset:
    """Read a dataset from a text table, .xlsx or .npy. Columns that are None are detected.

    `columns` selects any number of columns instead of `x` and `y`. `label=""` reads no labels.
    `sheet` names a worksheet, `header` is the header's row counted from 1 or "none", and `decimal`
    is "." or ",". A table that needs one of them raises `AmbiguousTableError`.
    Rows and columns that are left out are reported as warnings.
    """
    raw, title = read_bytes(Path(path)), Path(path).name
    options: dict[str, Any] = {"sheet": sheet, "header": header, "decimal": decimal}
    result = read_table(raw, title, x, y, label, encoding, columns=columns, **options)
    for note in result.notes:
        warnings.warn(note, stacklevel=2)
    return result.data


def read_table(
    raw: bytes,
    title: str,
    x: str | None = None,
    y: str | None = None,
    label: str | None = None,
    encoding: str | None = None,
    max_bytes: int = MAX_BYTES,
    scaling: str = "each",
    columns: Sequence[str] = (),
    *,
    sheet: str | None = None,
    header: int | str | None = None,
    decimal: str | None = None,
) -> TableParseResult:
    """Parse a file's contents, of at most `max_bytes`, with the options of `from_table`."""
    columns = [EVERY_COLUMN] if isinstance(columns, str) and columns == EVERY_COLUMN else columns
    if isinstance(columns, str) or (columns and (x or y)):
        raise SmallFMError(
            f"Give x and y, or else a list of columns, not x={x!r}, y={y!r} and"
            f" columns={format_value(columns)}."
        )
    names = [name for name in (x, y, label, *columns) if name and name != EVERY_COLUMN]
    table = Sheet(
        raw, title, names, encoding, max_bytes, sheet=sheet, header=header, decimal=decimal
    )
    return read_sheet(table, x, y, label, scaling, columns)


def read_sheet(
    sheet: Sheet,
    x: str | None,
    y: str | None,
    label: str | None,
    scaling: str = "each",
    columns: Sequence[str] = (),
) -> TableParseResult:
    """Select the columns of an open table, and convert its usable rows to a dataset."""
    axes = select_columns(sheet, columns, label) if columns else select_axes(sheet, x, y, label)
    label_column, notes = select_label(sheet, axes, label, raise_if_ambiguous=not (x and y))
    cells = sheet.read_cells([*axes, *list_row_name_columns(sheet), label_column or 0])
    points = sheet.parse_numbers(cells[axes])
    is_usable, labels = ~np.isnan(points).any(axis=1), None
    if label_column is not None:
        labels = np.fromiter(map(str.strip, cells[label_column].tolist()), object)
        if label is None and (labels != "").sum() < MIN_LABELLED_FRACTION * len(labels):
            notes.append(f"No labels were read: {sheet.format_name(label_column)} is often empty.")
            label_column, labels = None, None
        else:
            is_usable &= labels != ""
            labels = labels[is_usable]
    notes += _describe_header(sheet)
    if list(columns) == [EVERY_COLUMN] or not (columns or (x and y)):
        notes += describe_omitted_columns(sheet, [*axes, label_column])

    points, rows = points[is_usable], cells.index[is_usable]
    if not len(points):
        raise SmallFMError(f"{sheet.title} has no row with a value in each of the chosen columns.")
    check_no_summary_row(sheet.title, cells[is_usable], points)
    names = [sheet.names[index] for index in axes]
    if scaling == "each" and len(axes) < 3:
        _check_no_constant_column(names, points)
    data, is_outlier = create_scaled_dataset(points, labels, Path(sheet.title).stem, scaling)

    incomplete_rows = cells.index[~is_usable].tolist()
    if incomplete_rows:
        listed_rows = format_truncated_list(incomplete_rows)
        notes.append(f"Dropped rows that lack a chosen column: {listed_rows}.")
    if outlier_rows := rows[is_outlier].tolist():
        listed_rows = format_truncated_list(outlier_rows)
        notes.append(f"Left out rows that lie far from all the others: {listed_rows}.")
    kept_points = points[~is_outlier]
    notes += _describe_narrow_columns(names, kept_points) + _describe_classes(data.classes)
    roles = "xy" if len(axes) == 2 else [f"x{index + 1}" for index in range(len(axes))]
    selection: dict[str, str | None] = dict(zip(roles, names, strict=True))
    selection["label"] = None if label_column is None else sheet.names[label_column]
    mean = kept_points.mean(axis=0).tolist()
    dropped_rows = sorted(incomplete_rows + outlier_rows)
    return TableParseResult(data, points, labels, selection, mean, dropped_rows, notes)


def _check_no_constant_column(names: list[str], points: np.ndarray) -> None:
    for name, values in zip(names, points.T, strict=True):
        if np.ptp(values) == 0:
            raise SmallFMError(
                f"Column {format_value(name)} is constant: every row has {values[0]:g}."
            )


def _describe_header(sheet: Sheet) -> list[str]:
    """Report a detected header that is not simply a row of names."""
    row = sheet.layout.skipped_line_count
    if sheet.is_header_detected and not sheet.has_header:
        return [f"No header was found, so row {row + 1} was read as data."]
    if sheet.is_header_detected and count_matches(NUMBER, sheet.header_names) >= 2:
        return [f"Row {row} was read as the header. If it is data, give --header none."]
    return []


def _describe_narrow_columns(names: list[str], points: np.ndarray) -> list[str]:
    trimmed_count = min(-(-len(points) // 50), len(points) - 1)  # 2% at each end
    min_fraction = MIN_SPAN_FRACTION * min(1, len(points) / 20)
    notes = []
    for name, values in zip(names, np.sort(points.T), strict=True):
        low, high = values[trimmed_count], values[~trimmed_count]
        if 0 < high - low < min_fraction * np.ptp(values):
            notes.append(
                f"Most of column {format_value(name)} lies from {low:g} to {high:g},"
                " a small part of the view."
            )
    return notes


def _describe_classes(classes: Sequence[str]) -> list[str]:
    notes = [
        f"{format_value(name)} is kept as a class. If it means missing, empty those cells."
        for name in filter(is_missing, classes)
    ]
    spelling_counts = Counter(name.casefold() for name in classes if len(name) > 1)
    if similar_names := [name for name in classes if spelling_counts[name.casefold()] > 1]:
        listed_names = ", ".join(map(format_value, similar_names))
        notes.append(f"Classes that differ only in case are kept apart: {listed_names}.")
    return notes
