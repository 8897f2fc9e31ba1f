"""Create a dataset from arrays of points and labels in the user's units."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from smallfm.core.errors import SmallFMError, get_first_line
from smallfm.core.types import VIEW_HALF_WIDTH
from smallfm.core.validation import validate_choice
from smallfm.data.dataset import Dataset
from smallfm.data.formatting import format_truncated_list
from smallfm.data.labels import encode_labels
from smallfm.data.outliers import find_outliers
from smallfm.data.units import (
    FILL_FRACTION,
    Units,
    create_identity_units,
    fit_exact_units,
    fit_rounded_units,
    round_scale_up,
)

MAX_ROWS = 5_000_000
SCALINGS = ("each", "alike", "none")  # a scale for each axis, one for all axes, or the identity


def from_arrays(
    points: Any, labels: Any = None, *, name: str = "points", keep_aspect: bool = False
) -> Dataset:
    """Create a dataset from points (n, d) and optional labels (n,), which may be strings.

    Each axis is scaled independently, unless `keep_aspect`. Classes are in order of first
    appearance, except that integers are sorted. Extreme outliers are dropped with a warning.
    """
    scaling = "alike" if keep_aspect else "each"
    data, is_outlier = create_scaled_dataset(points, labels, name, scaling)
    if is_outlier.any():
        indices = format_truncated_list(np.flatnonzero(is_outlier))
        warnings.warn(f"Left out points that lie far from all the others: {indices}.", stacklevel=2)
    return data


def create_scaled_dataset(
    points: Any, labels: Any, name: str, scaling: str
) -> tuple[Dataset, np.ndarray]:
    """Scale points (n, d) by one of SCALINGS. Also return the mask (n,) of dropped outliers."""
    if validate_choice("scaling", scaling, SCALINGS) == "none":
        return _create_unscaled_dataset(points, labels, name), np.zeros(len(points), bool)
    keep_aspect = scaling == "alike"
    values = validate_finite_points(points)
    indices, classes = encode_labels(labels, len(values))
    is_outlier = find_outliers(values.numpy(), indices.numpy(), keep_aspect)
    if is_outlier.any():
        is_inlier = torch.from_numpy(~is_outlier)
        values, indices = values[is_inlier], indices[is_inlier]
    units = fit_rounded_units(values, keep_aspect)
    return Dataset(units.to_model(values).float(), indices, classes, units, name), is_outlier


def create_exactly_scaled_dataset(points: Any, labels: Any = None, name: str = "points") -> Dataset:
    """Keep all points and the aspect ratio. The units are not rounded, so use public data only."""
    values = validate_finite_points(points)
    return _create_dataset(values, labels, fit_exact_units(values, keep_aspect=True), name)


def create_origin_centred_dataset(points: Any, labels: Any = None) -> Dataset:
    """Keep all points, in isotropic units about 0 in which both they and N(0, I) fit the view."""
    values = validate_finite_points(points)
    scale = round_scale_up(max(float(values.abs().max()) / FILL_FRACTION, 1.0))
    dim = values.shape[1]
    return _create_dataset(values, labels, Units((0.0,) * dim, (scale,) * dim), "points")


def validate_finite_points(points: Any) -> Tensor:
    """Convert any array of points to float64 (n, d), and check that all are finite."""
    try:
        array = points.detach().cpu() if isinstance(points, Tensor) else points
        values = torch.tensor(np.asarray(array).astype(np.float64, order="C"))
    except (TypeError, ValueError) as error:
        raise SmallFMError(f"Points must be numbers: {get_first_line(error)}") from error
    if values.dim() != 2 or not values.shape[1] or not 1 <= len(values) <= MAX_ROWS:
        raise SmallFMError(
            f"Points must have shape (n, d), with n from 1 to {MAX_ROWS:,},"
            f" not {tuple(values.shape)}."
        )
    if len(invalid_rows := (~values.isfinite().all(dim=1)).nonzero()):
        raise SmallFMError(
            f"Point {int(invalid_rows[0])} is NaN or infinite. Every point must be finite."
        )
    return values


def _create_unscaled_dataset(points: Any, labels: Any, name: str) -> Dataset:
    values = validate_finite_points(points)
    if (magnitude := float(values.abs().max())) > VIEW_HALF_WIDTH:
        raise SmallFMError(
            f"Unscaled points must lie within ±{VIEW_HALF_WIDTH}, but a coordinate has magnitude"
            f" {magnitude:g}."
        )
    return _create_dataset(values, labels, create_identity_units(values.shape[1]), name)


def _create_dataset(points: Tensor, labels: Any, units: Units, name: str) -> Dataset:
    indices, classes = encode_labels(labels, len(points))
    return Dataset(units.to_model(points).float(), indices, classes, units, name)
