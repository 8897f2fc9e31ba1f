"""Validators for scalar arguments. Each returns the value, or raises an error that names it."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from smallfm.core.errors import SmallFMError, format_value

MAX_SEED = 2**32 - 1  # torch's CPU generator ignores higher bits


def to_python_scalar(value: Any) -> Any:
    """Convert a 0-dimensional array or tensor to a Python scalar. Return other values unchanged."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def validate_int(name: str, value: Any, low: int, high: int) -> int:
    """Return `value` as an int in [low, high]. A bool is rejected."""
    value = to_python_scalar(value)
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise SmallFMError(
            f"{name} must be a whole number from {low:,} to {high:,}, not {format_value(value)}."
        )
    return int(value)


def validate_float(name: str, value: Any, low: float, high: float) -> float:
    """Return `value` as a float in [low, high]. A relative excess of up to 1e-6 is clamped."""
    value = to_python_scalar(value)
    if isinstance(value, Real) and not isinstance(value, bool) and abs(value) <= 1e300:  # type: ignore[operator]
        clamped = min(max(float(value), low), high)
        if math.isclose(clamped, value, rel_tol=1e-6):
            return clamped
    raise SmallFMError(
        f"{name} must be a number from {low:g} to {high:g}, not {format_value(value)}."
    )


def validate_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, which must be one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise SmallFMError(
            f"{name} must be one of {', '.join(choices)}, not {format_value(value)}."
        )
    return value
