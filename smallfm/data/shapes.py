"""Synthetic datasets: standard 2-D shapes, and rasterized text."""

import math
import textwrap
from collections.abc import Callable

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from smallfm.core.errors import SmallFMError, format_value
from smallfm.data.arrays import create_exactly_scaled_dataset, from_arrays
from smallfm.data.dataset import Dataset
from smallfm.data.fonts import find_font_family
from smallfm.data.neighbours import sample_farthest_points
from smallfm.data.spiral import create_spiral

POINT_COUNT = 2_400
SEED = 0
MAX_LETTERS = 24
FONT_SIZE = 96  # in pixels
LINE_HEIGHT = 1.15  # in units of FONT_SIZE
DEFAULT_LINE_LENGTH = 7
MAX_LINE_LENGTH = 9


def create_moons() -> Dataset:
    """Create two interlocking half circles."""
    angles = np.linspace(0, math.pi, POINT_COUNT // 2)
    upper = np.column_stack([np.cos(angles), np.sin(angles)])
    noise = np.random.default_rng(SEED).normal(0, 0.06, (POINT_COUNT, 2))
    labels = np.repeat(["upper", "lower"], POINT_COUNT // 2)
    points = np.vstack([upper, (1, 0.5) - upper]) + noise
    return create_exactly_scaled_dataset(points, labels, "moons")


def create_gaussians() -> Dataset:
    """Create eight Gaussians on a ring."""
    labels = np.arange(POINT_COUNT) % 8
    centres = np.column_stack([np.cos(labels * math.pi / 4), np.sin(labels * math.pi / 4)])
    points = np.random.default_rng(SEED).normal(centres, 0.07)
    return create_exactly_scaled_dataset(points, labels, "gaussians")


def create_checkerboard() -> Dataset:
    """Create the eight dark squares of a 4 × 4 board."""
    labels = np.arange(POINT_COUNT) % 8
    corners = np.column_stack([2 * (labels % 2) + labels // 2 % 2, labels // 2]) - 2
    points = corners + np.random.default_rng(SEED).random((POINT_COUNT, 2))
    return create_exactly_scaled_dataset(points, labels, "checkerboard")


def create_word(text: str, point_count: int = POINT_COUNT) -> Dataset:
    """Sample points evenly from the glyphs of `text`. Each distinct letter is a class.

    A long text is wrapped, so that its letters stay legible.
    """
    if not isinstance(text, str) or not 1 <= len(text.strip()) <= MAX_LETTERS:
        raise SmallFMError(f"A word needs 1 to {MAX_LETTERS} characters, not {format_value(text)}.")
    lines = _wrap_text(text)
    pixels, labels = _rasterize_lines(lines)
    if not labels:
        raise SmallFMError(f"The word {format_value(text)} has no visible characters.")
    # Farthest-point sampling is linear in the pixel count, so bound that for several lines.
    stride = len(lines)
    sampled = sample_farthest_points(pixels[::stride], point_count)
    indices = [stride * index for index in sorted(sampled)]
    jitter = np.random.default_rng(SEED).random((len(indices), 2))
    points = (pixels[indices] + jitter) / FONT_SIZE
    return from_arrays(points, np.array(labels)[indices], name=text.strip(), keep_aspect=True)


SHAPES: dict[str, Callable[[], Dataset]] = {
    "spiral": create_spiral,
    "moons": create_moons,
    "gaussians": create_gaussians,
    "checkerboard": create_checkerboard,
}


def _wrap_text(text: str) -> list[str]:
    """Break lines at spaces, and split a word longer than MAX_LINE_LENGTH into equal parts."""
    parts = []
    for word in text.split():
        part_count = math.ceil(len(word) / MAX_LINE_LENGTH)
        parts += textwrap.wrap(word, math.ceil(len(word) / part_count))
    return textwrap.wrap(" ".join(parts), max(DEFAULT_LINE_LENGTH, *map(len, parts)))


def _rasterize_lines(lines: list[str]) -> tuple[np.ndarray, list[str]]:
    """Return the foreground pixels (n, 2) of centred `lines`, and the letter of each pixel."""
    glyph_rows = [[(letter, *_rasterize_glyph(letter)) for letter in line] for line in lines]
    widths = [sum(advance for *_, advance in glyphs) for glyphs in glyph_rows]
    pixels, letters = [], []
    for row, (glyphs, width) in enumerate(zip(glyph_rows, widths, strict=True)):
        x_offset = (max(widths) - width) / 2
        for letter, glyph_pixels, advance in glyphs:
            pixels.append(glyph_pixels + np.array([x_offset, -row * LINE_HEIGHT * FONT_SIZE]))
            letters += [letter] * len(glyph_pixels)
            x_offset += advance
    return np.vstack(pixels), letters


def _rasterize_glyph(letter: str) -> tuple[np.ndarray, float]:
    """Return the foreground pixels (n, 2) of `letter`, with y upwards, and its advance width."""
    if (family := find_font_family(letter)) is None:
        raise SmallFMError(f"No installed font has the character {format_value(letter)}.")
    font_path = font_manager.findfont(font_manager.FontProperties(family=[family]))
    font = ImageFont.truetype(str(font_path), FONT_SIZE)
    image = Image.new("L", (3 * FONT_SIZE, 2 * FONT_SIZE))
    ImageDraw.Draw(image).text((FONT_SIZE // 2, 0), letter, fill=255, font=font)
    return np.argwhere(np.asarray(image)[::-1].T > 127), font.getlength(letter)
