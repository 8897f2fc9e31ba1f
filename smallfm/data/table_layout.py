"""Detect the separator and the header of a delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any, Literal

import numpy as np

from smallfm.core.errors import SmallFMError, format_value
from smallfm.data.ambiguity import AmbiguousTableError
from smallfm.data.table_cells import NUMBER, QUANTITY, count_matches, fold_name, is_missing

NO_HEADER = "none"
SAMPLE_ROW_COUNT = 200
SAMPLE_LENGTH = 2_000_000
COMMENT_SEARCH_LENGTH = 9_999
MIN_ROWS_FOR_CLASS_EVIDENCE = 10
# The "#" before a header, as NumPy writes it, or the whole of a comment that holds numbers.
COMMENT = re.compile(r"(?m)^#(?: (?=(.{0,99}[ \t,;])?\d[\d.]*[ \t,;]).*| |(?=[a-z]))")
YEAR = re.compile(r"(1[5-9]|2[0-3])\d\d")

type Rows = dict[int, list[str]]  # by line number, from 1


@dataclass(frozen=True)
class Layout:
    """`header` is None if there is none. `sample` holds the first rows of data."""

    separator: str
    header: list[str] | None
    skipped_line_count: int
    sample: list[list[str]]


def detect_layout(
    text: str, title: str, separators: str, expected_names: Sequence[str], header: int | str | None
) -> Layout:
    """`header` is a line number, NO_HEADER, or None to detect it."""
    header = _validate_header(header)
    first_line = header if isinstance(header, int) else 1
    if first_line > text.count("\n") + 1:
        raise SmallFMError(f"--header {header} is past the last row of {title}.", "header")
    for scan_all in (False, True):
        samples = {
            candidate: _sample_rows(text, candidate, first_line, scan_all)
            for candidate in separators
        }
        separator = max(samples, key=lambda candidate: _score_separator(samples[candidate]))
        rows = samples[separator]
        if data_lines := _find_data_lines(NUMBER, rows) or _find_data_lines(QUANTITY, rows):
            break
    else:
        problem = "has no rows with two numbers" if text.strip() else "is empty"
        raise SmallFMError(f"{title} {problem}.")
    if header is None:
        header_line = _detect_header(rows, data_lines, title, set(map(fold_name, expected_names)))
    else:
        header_line = None if header == NO_HEADER else min(rows)
    numeric_lines = (line for line, row in rows.items() if count_matches(NUMBER, row))
    skipped_line_count = header_line or min(data_lines[0], next(numeric_lines, data_lines[0])) - 1
    sample = [row for line, row in rows.items() if line > skipped_line_count]
    return Layout(separator, rows[header_line] if header_line else None, skipped_line_count, sample)


def make_unique_names(names: Sequence[str]) -> list[str]:
    """Number each name that occurs more than once: Mean (1), Mean (2)."""
    counts = Counter(names)
    used_names = set(names)
    suffixes: Counter[str] = Counter()
    unique_names = []
    for name in names:
        unique_name = name
        while name and counts[name] > 1 and unique_name in used_names:
            suffixes[name] += 1
            unique_name = f"{name} ({suffixes[name]})"
        used_names.add(unique_name)
        unique_names.append(unique_name)
    return unique_names


def read_records(content: bytes, separator: str, strict: bool = False) -> Any:
    """Return a `csv.reader`. With the separator " ", any run of spaces or tabs separates."""
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    if separator == " ":
        lines = map(str.expandtabs, lines)
    return csv.reader(
        map(str.rstrip, lines), delimiter=separator, skipinitialspace=True, strict=strict
    )


def skip_lines(text: str, count: int) -> str:
    return "".join(text.split("\n", count)[count:])


def _validate_header(header: Any) -> int | str | None:
    if header is None or str(header) == NO_HEADER:
        return header
    if not re.fullmatch(r"[1-9][0-9]{0,8}", str(header)):
        raise SmallFMError(
            f"header must be a row number, counted from 1, or {NO_HEADER!r},"
            f" not {format_value(header)}.",
            "header",
        )
    return int(header)


def _sample_rows(text: str, separator: str, first_line: int, scan_all: bool) -> Rows:
    """Return the first non-blank rows. `scan_all` adds the next rows that hold two quantities."""
    text = skip_lines(text, first_line - 1)[: None if scan_all else SAMPLE_LENGTH]
    text = COMMENT.sub("", text[:COMMENT_SEARCH_LENGTH]) + text[COMMENT_SEARCH_LENGTH:]
    records = read_records(text.encode(), separator)
    rows = (
        (first_line - 1 + records.line_num, [cell.strip() for cell in row])
        for row in filter(any, records)
    )
    with suppress(csv.Error):
        sample = dict(islice(rows, SAMPLE_ROW_COUNT))
        if scan_all:
            data_rows = ((line, row) for line, row in rows if count_matches(QUANTITY, row) >= 2)
            sample.update(islice(data_rows, SAMPLE_ROW_COUNT))
        return sample
    return {}


def _find_data_lines(pattern: re.Pattern[str], rows: Rows) -> list[int]:
    return [line for line, row in rows.items() if count_matches(pattern, row) >= 2]


def _score_separator(rows: Rows) -> tuple[int, int]:
    """The correct separator gives rows of one width with numbers, and does not split 1,5 2,5."""
    width_counts = np.bincount([0, *map(len, rows.values())])[2:]
    split_count = count_matches(re.compile(r"\d+ +-?\d+"), chain(*rows.values()))
    return len(_find_data_lines(NUMBER, rows)) + int(width_counts.max(initial=0)), -split_count


def _detect_header(rows: Rows, data_lines: list[int], title: str, expected: set[str]) -> int | None:
    """Return the header's line, or None. Raise if the first row with numbers may be either."""
    first = data_lines[0]
    if named_line := _find_line_with_names(rows, data_lines, expected):
        return named_line
    text_line = _find_text_header(rows, data_lines)
    kind = _classify_numeric_row(rows[first], [rows[line] for line in data_lines[1:]])
    choices: list[tuple[int | str, str]] = [(first, f"row {first} names the columns")]
    if text_line is None:
        if kind != "ambiguous":
            return first if kind == "header" else None
        choices.append((NO_HEADER, f"no header: row {first} is data"))
    elif kind != "header" or count_matches(YEAR, rows[first]) < 2:
        return text_line
    elif sum(map(bool, rows[text_line])) < sum(map(bool, rows[first])) - 1:
        return first  # the text is a title
    else:
        choices.append((text_line, f"row {text_line} names the columns, and row {first} is data"))
    cells = format_value(", ".join(rows[first]))
    question = f"It is unclear whether row {first} of {title}, {cells}, is the header or data."
    raise AmbiguousTableError(question, "header", choices)


def _find_line_with_names(rows: Rows, data_lines: list[int], expected: set[str]) -> int | None:
    """Find the `expected` names, or x and y if those could be column numbers."""
    if expected <= {str(index + 1) for index in range(len(rows[data_lines[0]]))}:
        expected = {"x", "y"}
    for line, row in rows.items():
        # A data row with the values x and y must not hide the rows above it.
        is_data = line in data_lines[1:] and not any(map(NUMBER.fullmatch, expected))
        if not is_data and expected <= set(map(fold_name, [*row, *make_unique_names(row)])):
            return line
    return None


def _find_text_header(rows: Rows, data_lines: list[int]) -> int | None:
    """Find the likeliest row of at least two names above the first row of numbers."""
    width = len(rows[data_lines[0]])
    data_cells = {cell for line in data_lines for cell in enumerate(rows[line])}
    scores = {}
    for line, row in rows.items():
        if line >= data_lines[0]:
            break
        names = [(index, cell) for index, cell in enumerate(row) if _is_name(cell)]
        is_unlike_data = data_cells.isdisjoint(names)
        if len(names) >= 2 and (is_unlike_data or len(names) >= width):
            scores[line] = (len(row) == width, is_unlike_data, len(names), line)
    return max(scores, key=scores.__getitem__, default=None)


def _is_name(cell: str) -> bool:
    return any(map(str.isalnum, cell)) and not is_missing(cell) and not NUMBER.fullmatch(cell)


def _classify_numeric_row(
    row: list[str], later_rows: list[list[str]]
) -> Literal["header", "data", "ambiguous"]:
    """Compare the first row that holds numbers with the columns below it."""
    numbers: list[str] = []
    numbers_below: list[str] = []
    has_unique_class = False
    has_empty_corner = False
    for index, cell in enumerate(row):
        below = [
            later_row[index]
            for later_row in later_rows
            if index < len(later_row) and not is_missing(later_row[index])
        ]
        if NUMBER.fullmatch(cell):
            numbers.append(cell)
            numbers_below += below
        elif not cell:
            has_empty_corner |= index == 0 and len(below) == len(later_rows)
        elif below and _is_name(cell) and not QUANTITY.fullmatch(cell):
            if count_matches(NUMBER, below) == len(below):
                return "header"  # a name above numbers
            class_sizes = Counter(below)
            has_unique_class |= (
                len(below) >= MIN_ROWS_FOR_CLASS_EVIDENCE
                and cell not in class_sizes
                and 2 * len(class_sizes) <= len(below)
            )
    if len(numbers) < 2 or not later_rows:
        return "data"
    are_years = count_matches(YEAR, set(numbers)) == len(numbers)
    are_years &= 2 * count_matches(YEAR, numbers_below) <= len(numbers_below)
    are_indices = numbers == [str(index) for index in range(len(numbers))]  # as pandas writes
    if are_years or are_indices:
        has_fractions = re.search(r"\d[.,]\d", " ".join(numbers_below))
        return "header" if has_fractions or has_unique_class or has_empty_corner else "ambiguous"
    return "ambiguous" if has_unique_class or _is_progression(numbers) else "data"


def _is_progression(numbers: list[str]) -> bool:
    """Whether at least three integers rise in equal steps, such as wavelengths or ages."""
    if len(numbers) < 3 or not all(re.fullmatch(r"\d{1,9}", number) for number in numbers):
        return False
    steps = {int(second) - int(first) for first, second in pairwise(numbers)}
    return len(steps) == 1 and steps.pop() > 0
