"""An open table, whose columns are looked up by name and read as text or as numbers.

`table_formats` converts a file to delimited text, `table_layout` detects its separator and header,
`table_body` splits its rows into cells, and `table_numbers` parses those.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from smallfm.core.errors import SmallFMError, attach_error_key, format_value
from smallfm.core.validation import validate_choice
from smallfm.data.ambiguity import AmbiguousTableError
from smallfm.data.arrays import MAX_ROWS
from smallfm.data.column_profile import ColumnProfile
from smallfm.data.table_body import TableBody
from smallfm.data.table_cells import NUMBER, fold_name, is_missing, normalize_text
from smallfm.data.table_formats import (
    MAX_BYTES,
    MAX_COLUMNS,
    NPY,
    XLSX,
    check_size,
    convert_to_text,
)
from smallfm.data.table_layout import Layout, detect_layout, make_unique_names, skip_lines
from smallfm.data.table_numbers import DECIMAL_MARKS, parse_numbers, suggest_correction

SEPARATORS = "\t;, "  # in order of preference
MAX_LISTED_NAMES = 40


class Sheet:
    """A table of at most `max_bytes`. `expected_names` are column names that locate its header.

    `sheet` names a worksheet. `header` is the header's row, counted from 1, or "none". `decimal`
    is "." or ",". Each is detected if it is None, and an ambiguity raises AmbiguousTableError.

    `names` are unique, unlike `header_names`, except that a column with no name has "".
    """

    def __init__(
        self,
        raw: bytes,
        title: str,
        expected_names: Sequence[str] = (),
        encoding: str | None = None,
        max_bytes: int = MAX_BYTES,
        *,
        sheet: str | None = None,
        header: int | str | None = None,
        decimal: str | None = None,
    ) -> None:
        if decimal is not None:
            with attach_error_key("decimal"):
                validate_choice("decimal", decimal, DECIMAL_MARKS)
        if raw.startswith(NPY):
            if header is not None:
                raise SmallFMError(f"{title} is an array, so --header does not apply.", "header")
            header = 1  # convert_to_text writes the field names or column numbers there

        table = convert_to_text(raw, title, max_bytes, encoding, sheet, decimal)
        check_size(title, _estimate_row_count(table.text), MAX_ROWS, "rows")
        separators = "," if raw.startswith((XLSX, NPY)) else SEPARATORS
        layout = detect_layout(table.text, title, separators, expected_names, header)
        max_row_width = max([table.column_count, *map(len, layout.sample)])
        names = _create_column_names(layout, table.column_count, max_row_width)
        check_size(title, max(len(names), max_row_width), MAX_COLUMNS, "columns")

        self.title = title
        self.decimal = decimal
        self.layout = layout
        self.is_header_detected = header is None
        self.header_names = names
        self.names = make_unique_names(names)
        content = skip_lines(table.text, layout.skipped_line_count).encode()
        self._body = TableBody(content, title, layout, len(names), max_row_width)

    @property
    def has_header(self) -> bool:
        return self.layout.header is not None

    @cached_property
    def profiles(self) -> list[ColumnProfile]:
        """One profile for each column, from all rows. It costs a pass over the file."""
        profiles = [ColumnProfile() for _ in self.names]
        for chunk in self._body.iterate_chunks():
            for profile, cells in zip(profiles, chunk.to_numpy().T, strict=False):
                profile.add_cells(cells)
        return profiles

    def find_column(self, name: str, key: str = "columns") -> int:
        """Return the index of the column that the option `key` names. An exact match wins."""
        matches = [index for index, candidate in enumerate(self.names) if candidate == name] or [
            index
            for index, spellings in enumerate(zip(self.names, self.header_names, strict=True))
            if fold_name(name) in map(fold_name, spellings)
        ]
        if not matches:
            raise SmallFMError(
                f"{self.title} has no column called {format_value(name)}."
                f" Its columns: {self.format_names()}."
            )
        if len(matches) > 1:
            question = f"{self.title} has more than one column called {format_value(name)}."
            raise AmbiguousTableError(question, key, self.list_choices(matches))
        return matches[0]

    def read_cells(self, columns: Sequence[int]) -> pd.DataFrame:
        """Return the text of `columns`, without blank rows, indexed by row number in the file."""
        unique_columns = list(dict.fromkeys(columns))
        cells = pd.concat(chunk[unique_columns] for chunk in self._body.iterate_chunks())
        check_size(self.title, len(cells), MAX_ROWS, "rows")
        return cells

    def parse_numbers(self, cells: pd.DataFrame) -> np.ndarray:
        """Return `cells` as numbers, with NaN where they are missing. Other text is an error."""
        if cells.empty:
            return np.empty(cells.shape)
        values = parse_numbers(cells, self.title, self.layout.separator, self.decimal)
        texts = cells.to_numpy()
        for column, row in np.argwhere(~np.isfinite(values.T)):
            if is_missing(cell := texts[row, column].strip()):
                continue
            advice = suggest_correction(cell)
            if self.decimal and not advice and NUMBER.fullmatch(cell):
                advice = f" with --decimal {self.decimal!r}"
            name = self.names[cells.columns[column]]
            raise SmallFMError(
                f"Row {cells.index[row]} of {self.title}: {format_value(cell)} in column"
                f" {format_value(name)} is not a finite number{advice}."
            )
        return values

    def list_choices(self, columns: Sequence[int]) -> list[tuple[str, str]]:
        """List `columns` as the choices of an AmbiguousTableError."""
        return [(self.names[index], f"column {index + 1}") for index in columns]

    def format_name(self, column: int) -> str:
        name = self.names[column]
        return format_value(name) if name else f"unnamed column {column + 1}"

    def format_names(self, columns: Sequence[int] = ()) -> str:
        """List the names of `columns`, or of all the named columns, for a message."""
        columns = columns or [index for index, name in enumerate(self.names) if name]
        names = [self.format_name(index) for index in columns[:MAX_LISTED_NAMES]]
        return ", ".join([*names, "..."] if len(columns) > MAX_LISTED_NAMES else names)


def _estimate_row_count(text: str) -> float:
    """Count non-blank lines, less 1% for headers, to reject a huge file before it is parsed."""
    return (text.count("\n") - text.count("\n\n")) / 1.01


def _create_column_names(layout: Layout, worksheet_width: int, max_row_width: int) -> list[str]:
    """Normalize the header's names. Without a header, number the columns from 1."""
    if layout.header is None:
        return [str(index + 1) for index in range(max_row_width)]
    # A cell beside a worksheet's table belongs to a column with no name.
    padding = [""] * (worksheet_width - len(layout.header))
    return [*map(normalize_text, layout.header), *padding]
