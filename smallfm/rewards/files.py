"""Readers of reward files: bumps as JSON, a greyscale image, a fitted reward, or comparisons."""

import json
import math
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
import torch
from PIL import Image, ImageFilter

from smallfm.core.errors import SmallFMError, format_value, get_first_line
from smallfm.core.types import VIEW_HALF_WIDTH
from smallfm.core.validation import validate_float
from smallfm.data.ambiguity import AmbiguousTableError
from smallfm.data.outliers import find_outliers
from smallfm.data.pixel_ranges import PixelRange
from smallfm.data.sheet import Sheet
from smallfm.data.summary_rows import check_no_summary_row, list_row_name_columns
from smallfm.data.table_cells import fold_name
from smallfm.data.table_formats import read_bytes
from smallfm.data.units import Units
from smallfm.flow.lattice import interpolate_bilinear
from smallfm.rewards.base import TABLE_NODE_COUNT
from smallfm.rewards.bumps import Bumps
from smallfm.rewards.preferences import FittedReward
from smallfm.rewards.table import TableReward, tabulate_reward, tabulate_with_error_check

MAX_JSON_BYTES = 2**20
MAX_IMAGE_BYTES = 2**27
MAX_PIXELS = 50_000_000
BLUR_RADIUS = 2  # in table cells. A step edge has no gradient for a control to follow
BUMP_EXAMPLE = '{"bumps": [{"x": 0.5, "y": 0.2, "sigma": 0.1, "weight": 1}]}'
COMPARISON_COLUMNS = ("winner_x", "winner_y", "loser_x", "loser_y")


def read_reward(path: Path, units: Units) -> Bumps | TableReward:
    """Read a reward in model coordinates. The suffix of `path` selects the format."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _read_bumps(path, units)
    if suffix == ".safetensors":
        fitted = FittedReward.load(path)
        return tabulate_with_error_check(lambda x: fitted(units.to_data(x.double())), units)
    return _read_image_reward(path)


def parse_bumps(bumps: Any, units: Units) -> Bumps:
    """Convert JSON objects in the data's units. `sigma` is one width, or one for each axis."""
    if not isinstance(bumps, list):
        raise SmallFMError(
            f"Bumps must be a list, as in {BUMP_EXAMPLE}, not {format_value(bumps)}."
        )
    return Bumps(tuple(_parse_bump(bump, units) for bump in bumps))


def read_comparisons(
    path: Path,
    encoding: str | None = None,
    *,
    sheet: str | None = None,
    header: int | str | None = None,
    decimal: str | None = None,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Winners (n, 2), losers (n, 2), and the count of rows dropped as incomplete or outliers."""
    content, name = read_bytes(path), path.name
    table = Sheet(
        content, name, COMPARISON_COLUMNS, encoding, sheet=sheet, header=header, decimal=decimal
    )
    try:
        columns = [table.find_column(column) for column in COMPARISON_COLUMNS]
    except AmbiguousTableError as error:  # no option selects these columns
        raise SmallFMError(f"{error.question} Rename all but one.") from error
    cells = table.read_cells([*columns, *list_row_name_columns(table)])
    values = table.parse_numbers(cells[columns])
    is_complete = ~np.isnan(values).any(axis=1)
    if not is_complete.any():
        raise SmallFMError(f"{name} has no row with all four numbers.")
    pairs = values[is_complete]
    check_no_summary_row(name, cells[is_complete], pairs)
    pairs = pairs[~find_outliers(pairs.reshape(-1, 2)).reshape(-1, 2).any(axis=1)]
    return pairs[:, :2], pairs[:, 2:], len(values) - len(pairs)


def _normalize_keys(content: dict[str, Any]) -> dict[str, Any]:
    return {fold_name(key): value for key, value in content.items()}


def _parse_bump(content: Any, units: Units) -> tuple[float, ...]:
    bump = _normalize_keys(content) if isinstance(content, dict) else {}
    if bump.keys() - {"weight"} != {"x", "y", "sigma"}:
        raise SmallFMError(
            f"A bump has x, y, sigma and optionally weight, as in {BUMP_EXAMPLE}, not"
            f" {format_value(content)}."
        )
    sigma = bump["sigma"]
    sigmas = sigma if isinstance(sigma, list) and len(sigma) == 2 else [sigma, sigma]
    centres, widths = [], []
    for axis, sigma, origin, scale in zip("xy", sigmas, units.centre, units.scale, strict=True):
        centre = validate_float(f"A bump's {axis}", bump[axis], -1e30, 1e30)
        width = validate_float(f"A bump's sigma along {axis}", sigma, scale / 100, scale * 1e3)
        centres.append((centre - origin) / scale)
        widths.append(width / scale)
    weight = validate_float("A bump's weight", bump.get("weight", 1), -1e12, 1e12)
    return (*centres, *widths, weight)


def _read_bumps(path: Path, units: Units) -> Bumps:
    text = read_bytes(path, MAX_JSON_BYTES)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SmallFMError(f"{path.name} is not valid JSON: {get_first_line(error)}") from error
    if isinstance(content, dict):
        content = _normalize_keys(content).get("bumps")
    return parse_bumps(content, units)


def _read_image_reward(path: Path) -> TableReward:
    """Stretch the image over the view. White is 1, and black or transparent is 0."""
    image = Image.fromarray(_read_pixels(path)).convert("LA")
    image = image.resize((TABLE_NODE_COUNT, TABLE_NODE_COUNT), Image.Resampling.BILINEAR)
    blur = ImageFilter.GaussianBlur(BLUR_RADIUS)
    luminance, alpha = (np.asarray(band.filter(blur)) / 255 for band in image.split())
    values = torch.tensor(luminance * alpha).float().flip(0)[None, None]
    return tabulate_reward(lambda x: interpolate_bilinear(values, VIEW_HALF_WIDTH, x[None])[0, 0])


def _read_pixels(path: Path) -> np.ndarray:
    """The first frame of an image file, as uint8."""
    content = read_bytes(path, MAX_IMAGE_BYTES)
    try:
        properties = iio.improps(content, index=0, plugin="pillow")
        if math.prod(properties.shape[:2]) > MAX_PIXELS:
            raise Image.DecompressionBombError
        mode = "LA" if properties.dtype.itemsize == 1 else None
        pixels = iio.imread(content, index=0, plugin="pillow", rotate=True, mode=mode)
    except Image.DecompressionBombError as error:
        raise SmallFMError(f"{path.name} has more than {MAX_PIXELS:,} pixels.") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise SmallFMError(
            f"{path.name} is not a reward. Give bumps (.json), an image, or a model that"
            " `smallfm-train reward` fitted to comparisons (.safetensors)."
        ) from error
    if pixels.dtype == np.uint8:
        return pixels
    if not np.isfinite(pixels).all():
        raise SmallFMError(f"{path.name} holds NaN or infinity.")
    return PixelRange(min(float(pixels.min()), 0), float(pixels.max())).convert_to_bytes(pixels)
