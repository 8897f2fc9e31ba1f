"""Validators for the fields of JSON requests, which need not come from the page."""

from typing import Any

from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.types import VIEW_HALF_WIDTH
from smallfm.core.validation import validate_float
from smallfm.data.labels import MAX_CLASS_NAME_LENGTH

type CoordinateRows = tuple[tuple[float, ...], ...]


def validate_object(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise SmallFMError(f"{name} must be a JSON object, not {format_value(value)}.")
    return value


def validate_coordinates(name: str, rows: Any, column_count: int, max_rows: int) -> CoordinateRows:
    """Return `rows` as tuples. Each coordinate must lie within ±`VIEW_HALF_WIDTH`."""
    if not isinstance(rows, list) or len(rows) > max_rows:
        raise SmallFMError(
            f"{name} must be a list of at most {max_rows:,} rows, not {format_value(rows)}."
        )
    for row in rows:
        if not isinstance(row, list) or len(row) != column_count:
            raise SmallFMError(
                f"Each row of {name} must be {column_count} numbers, not {format_value(row)}."
            )
    title, limit = f"Each coordinate in {name}", VIEW_HALF_WIDTH
    return tuple(tuple(validate_float(title, x, -limit, limit) for x in row) for row in rows)


def validate_text(name: str, value: Any) -> str:
    """Return `value`, a short string without lone surrogates."""
    if not isinstance(value, str) or len(value) > MAX_CLASS_NAME_LENGTH:
        raise SmallFMError(
            f"{name} must be a string of at most {MAX_CLASS_NAME_LENGTH} characters,"
            f" not {format_value(value)}."
        )
    if value.encode(errors="ignore").decode() != value:
        raise SmallFMError(f"{name} must be valid Unicode, not {format_value(value)}.")
    return value
