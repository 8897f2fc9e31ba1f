"""Parse and validate the rows below a table's header, in chunks."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from smallfm.core.cancellation import raise_if_cancelled
from smallfm.core.errors import SmallFMError, get_first_line
from smallfm.data.table_layout import Layout, read_records

CELLS_PER_CHUNK = 2_000_000
MAX_PADDED_CELLS_PER_BYTE = 4
MAX_EXTRA_PADDED_CELLS = 20_000_000


@dataclass(frozen=True)
class TableBody:
    """`content` is the UTF-8 text below the header, and `title` names the file in errors.

    The header has `column_count` cells, and the widest sampled row has `max_row_width`.
    """

    content: bytes
    title: str
    layout: Layout
    column_count: int
    max_row_width: int

    def iterate_chunks(self) -> Iterator[pd.DataFrame]:
        """Yield the non-blank rows as text, indexed by their row number in the file."""
        # An extra column exposes a row that is too long, which pandas would silently truncate.
        width = max(self.column_count, self.max_row_width) + 1
        self._check_quotes()
        self._check_padding(width)
        try:
            for chunk in pd.read_csv(
                io.BytesIO(self.content),
                sep=self.layout.separator.replace(" ", r"\s+"),
                dtype=object,
                names=range(width),
                index_col=False,
                chunksize=CELLS_PER_CHUNK // width,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            ):
                raise_if_cancelled()
                chunk.index += self.layout.skipped_line_count + 1
                is_filled = chunk.to_numpy().astype(bool)
                self._check_row_widths(chunk.index, is_filled)
                yield chunk.loc[is_filled.any(axis=1)]
        except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
            raise SmallFMError(f"{self.title} is malformed: {get_first_line(error)}") from error

    def _check_quotes(self) -> None:
        """An unmatched quote joins the rows up to the next quote, and pandas does not report it."""
        if b'"' not in self.content:
            return
        records = read_records(self.content, self.layout.separator, strict=True)
        valid_line_count = 0
        try:
            for _ in records:
                valid_line_count = records.line_num
        except csv.Error as error:
            row = self.layout.skipped_line_count + valid_line_count + 1
            raise SmallFMError(f"Row {row} of {self.title} has an unmatched quote.") from error

    def _check_padding(self, width: int) -> None:
        """pandas pads short rows to `width` cells, which could take minutes for a small file."""
        max_cell_count = MAX_PADDED_CELLS_PER_BYTE * len(self.content) + MAX_EXTRA_PADDED_CELLS
        if width * self.content.count(b"\n") > max_cell_count:
            raise SmallFMError(
                f"{self.title} has {self.column_count:,} columns, but only a few cells a row."
            )

    def _check_row_widths(self, rows: pd.Index, is_filled: np.ndarray) -> None:
        is_invalid = is_filled[:, self.column_count :].any(axis=1)
        if self.layout.separator == " ":  # a missing cell shifts the later ones to other columns
            is_invalid |= is_filled[:, 0] & ~is_filled[:, self.column_count - 1]
        if is_invalid.any():
            raise SmallFMError(
                f"Row {rows[is_invalid][0]} of {self.title} has fewer or more cells than the"
                " header. Quote any cell that holds the separator, remove any note beside the"
                " table, give every column a name, or give the header's row with --header."
            )
