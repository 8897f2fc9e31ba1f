"""Statistics of a whole column of text cells. None depends on the order of the rows."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from smallfm.data.dataset import MAX_CLASSES
from smallfm.data.table_cells import NUMBER, QUANTITY, is_missing


@dataclass
class ColumnProfile:
    """Counts of cells by kind. `distinct_values` stops growing once it exceeds MAX_CLASSES."""

    row_count: int = 0
    nonempty_count: int = 0
    present_count: int = 0  # neither empty nor NA
    quantity_count: int = 0
    number_count: int = 0
    integer_count: int = 0
    integer_min: float = math.inf
    integer_max: float = -math.inf
    integer_sum: float = 0
    distinct_values: set[str] = field(default_factory=set)

    def add_cells(self, cells: np.ndarray) -> None:
        self.row_count += len(cells)
        if len(self.distinct_values) <= MAX_CLASSES:
            self.distinct_values |= set(map(str.strip, pd.unique(cells))) - {""}
        # Cells that parse as floats are counted in bulk, since the regular expressions are
        # ten times slower.
        try:
            values = cells.astype(np.float64)
        except ValueError:
            codes, distinct = pd.factorize(cells)
            values = pd.to_numeric(distinct, "coerce").astype(np.float64)[codes]
        is_parsed = np.isfinite(values)
        self._add_numbers(values[is_parsed])
        codes, distinct = pd.factorize(cells[~is_parsed])
        for cell, count in zip(map(str.strip, distinct), np.bincount(codes).tolist(), strict=True):
            self._add_text(cell, count)

    def _add_numbers(self, values: np.ndarray) -> None:
        self._add_text("0", len(values))
        integers = values[(values == np.floor(values)) & (abs(values) < 2**63)]
        self.integer_count += len(integers)
        self.integer_min = integers.min(initial=self.integer_min)
        self.integer_max = integers.max(initial=self.integer_max)
        self.integer_sum += integers.sum()

    def _add_text(self, cell: str, count: int) -> None:
        if cell:
            self.nonempty_count += count
        if not is_missing(cell):
            self.present_count += count
        if QUANTITY.fullmatch(cell):
            self.quantity_count += count
        if NUMBER.fullmatch(cell):
            self.number_count += count

    @property
    def is_numeric(self) -> bool:
        return 2 * self.number_count > self.present_count

    @property
    def is_quantitative(self) -> bool:
        """Whether most cells are numbers, numbers with units, or dates."""
        return self.is_numeric or 2 * self.quantity_count > self.present_count

    @property
    def is_integer(self) -> bool:
        return self.integer_count == self.present_count > 0

    @property
    def is_row_counter(self) -> bool:
        """Whether the range and the sum are those of the row numbers, counted from 0 or 1."""
        count, low = self.integer_count, self.integer_min
        return (
            count == self.row_count > 2
            and low in (0, 1)
            and self.integer_max == low + count - 1
            and 2 * self.integer_sum == count * (low + self.integer_max)
        )
