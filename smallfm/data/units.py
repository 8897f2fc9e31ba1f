"""The affine map between the data's units and model coordinates, and how it is fitted."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import torch
from torch import Tensor

from smallfm.core.errors import SmallFMError
from smallfm.core.validation import validate_float

FILL_FRACTION = 0.92  # the data's half-width in model coordinates, which leaves a margin for blur
# A rounded scale is one of these times a power of ten. Each is within an eighth of the next.
SCALE_MANTISSAS = (*range(10, 16), *range(16, 32, 2), 32, 36, *range(40, 80, 5), 80, 90)
MAX_FLOAT32_OFFSET = 1_000  # the largest |centre| / scale at which float32 is precise enough
CONSTANT_AXIS_TOLERANCE = 1e-13  # relative to the axis's magnitude


# repr(units) is hashed into Dataset.compute_fingerprint, so the class and field names are fixed.
@dataclass(frozen=True)
class Units:
    """point = centre + scale · x on each axis, where x is in model coordinates."""

    centre: tuple[float, ...] = (0.0, 0.0)
    scale: tuple[float, ...] = (1.0, 1.0)

    def __post_init__(self) -> None:
        for centre, scale in zip(self.centre, self.scale, strict=True):
            validate_float("The centre of the data", centre, -1e30, 1e30)
            validate_float("The scale of the data", scale, 1e-30, 1e30)

    @property
    def dtype(self) -> torch.dtype:
        """float32, or float64 for data with a large offset, such as timestamps."""
        axes = zip(self.centre, self.scale, strict=True)
        has_large_offset = any(abs(centre) > MAX_FLOAT32_OFFSET * scale for centre, scale in axes)
        return torch.float64 if has_large_offset else torch.float32

    def validate_points(self, points: Any) -> Tensor:
        """Convert an array or a list of points to a tensor, and check that it is (n, d)."""
        if isinstance(points, np.ndarray):
            points = torch.from_numpy(points.copy())  # torch rejects reversed and read-only views
        elif not isinstance(points, Tensor):
            points = torch.from_numpy(np.array(points, dtype=float)).to(self.dtype)
        if points.ndim != 2 or points.shape[1] != len(self.centre):
            raise SmallFMError(
                f"Points must have shape (n, {len(self.centre)}), not {tuple(points.shape)}."
            )
        return points

    def to_model(self, points: Tensor) -> Tensor:
        """x = (point − centre) / scale, (n, d). Integers and half precision are promoted."""
        points = points.to(torch.promote_types(points.dtype, self.dtype))
        return self.vector_to_model(points - points.new_tensor(self.centre))

    def to_data(self, x: Tensor) -> Tensor:
        """point = centre + scale · x, (n, d)."""
        x = x.to(torch.promote_types(x.dtype, self.dtype))
        return x.new_tensor(self.centre) + self.vector_to_data(x)

    def vector_to_data(self, v: Tensor) -> Tensor:
        """Convert a velocity (n, d) to the data's units: scale · v."""
        return v * v.new_tensor(self.scale)

    def vector_to_model(self, v: Tensor) -> Tensor:
        """Convert a velocity (n, d) to model coordinates: v / scale."""
        return v / v.new_tensor(self.scale)


def create_identity_units(dim: int) -> Units:
    """Return the units of data that is already in model coordinates."""
    return Units((0.0,) * dim, (1.0,) * dim)


def fit_exact_units(points: Tensor, keep_aspect: bool = False) -> Units:
    """Fit units that map the bounding box of `points` (n, d) to ±FILL_FRACTION."""
    low, high = points.aminmax(dim=0)
    scale = (high - low) / (2 * FILL_FRACTION)
    if keep_aspect:
        scale = scale.max().expand_as(scale)
    is_constant = scale <= CONSTANT_AXIS_TOLERANCE * high.abs()
    # A constant axis is harmless among many, but it makes 1-D or 2-D data degenerate.
    if len(low) > 2 and not is_constant.all():
        scale = scale.where(~is_constant, high.abs().clamp(min=1) / 100)
    elif is_constant.any():
        axis = int(is_constant.nonzero()[0])
        raise SmallFMError(f"Axis {axis + 1} is constant: every point has {float(low[axis]):g}.")
    return Units(tuple(((low + high) / 2).tolist()), tuple(scale.tolist()))


def fit_rounded_units(points: Tensor, keep_aspect: bool = False) -> Units:
    """Fit rounded units that map `points` (n, d) to within ±FILL_FRACTION.

    A model publishes its units, and exact ones would disclose the extreme rows.
    """
    exact = fit_exact_units(points, keep_aspect)
    low, high = points.aminmax(dim=0)
    intervals = list(zip(exact.centre, ((high - low) / 2).tolist(), strict=True))
    if keep_aspect:
        scales = [_find_enclosing_scale(intervals, exact.scale[0])] * len(intervals)
    else:
        scales = [
            _find_enclosing_scale([interval], min_scale)
            for interval, min_scale in zip(intervals, exact.scale, strict=True)
        ]
    return Units(tuple(map(_round_centre, exact.centre, scales, strict=True)), tuple(scales))


def is_rounded(units: Units) -> bool:
    """Whether `units` are rounded as by `fit_rounded_units`, and so disclose no row."""
    return all(
        scale == round_scale_up(scale) and centre == _round_centre(centre, scale)
        for centre, scale in zip(units.centre, units.scale, strict=True)
    )


def round_scale_up(scale: float) -> float:
    return next(_iterate_rounded_scales(scale))


def _find_enclosing_scale(intervals: list[tuple[float, float]], min_scale: float) -> float:
    """Find the least scale that holds each (centre, half-width) after its centre is rounded."""
    return next(
        scale
        for scale in _iterate_rounded_scales(min_scale)
        if all(
            abs(_round_centre(centre, scale) - centre) + half_width <= FILL_FRACTION * scale
            for centre, half_width in intervals
        )
    )


def _iterate_rounded_scales(min_scale: float) -> Iterator[float]:
    exponents = itertools.count(Decimal(min_scale).adjusted() - 1)
    scales = (
        float(f"{mantissa}e{exponent}") for exponent in exponents for mantissa in SCALE_MANTISSAS
    )
    return (scale for scale in scales if scale >= min_scale)


def _round_centre(centre: float, scale: float) -> float:
    """Round to the largest step of 1, 2 or 5 times a power of ten that is at most scale / 8."""
    max_step = Decimal(str(scale)) / 8
    steps = (Decimal(digit).scaleb(max_step.adjusted()) for digit in (5, 2, 1))
    step = next(step for step in steps if step <= max_step)
    return float(round(Decimal(centre) / step) * step)
