"""Limits of the image readers, and conversion of images to one size without transparency."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from smallfm.core.errors import SmallFMError

MIN_IMAGES = 16
MAX_IMAGES = 100_000
MAX_SIDE = 64
GREY_TOLERANCE = 2  # of 255: JPEG's rounding error between the channels of a grey image
MIN_CONTRAST = 31  # of 255, between an outline and the background
GREY_BACKGROUNDS = (128, 192, 64)


class RawImageDataset(NamedTuple):
    """Bytes (n, h, w, channels) and unencoded labels (n,), or None.

    A known dataset has a `title`, and `class_names` for its numbered classes.
    """

    pixels: np.ndarray
    labels: Any
    notes: list[str]
    title: str = ""
    class_names: tuple[str, ...] = ()


def check_count(count: int, source: str) -> None:
    """Raise unless `count` is from MIN_IMAGES to MAX_IMAGES."""
    if not MIN_IMAGES <= count <= MAX_IMAGES:
        raise SmallFMError(
            f"Training takes from {MIN_IMAGES} to {MAX_IMAGES:,} images,"
            f" and {source} has {count:,}."
        )


def stack_images(images: Iterable[Image.Image], sizes: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Opaque bytes (n, h, w, 1 or 3) from images whose (w, h) are `sizes` (n, 2), and notes."""
    size = _compute_common_size(sizes)
    stack = np.empty((len(sizes), size[1], size[0], 4), np.uint8)
    for row, image in zip(stack, images, strict=True):
        row[:] = np.asarray(ImageOps.fit(image.convert("RGBA"), size, Image.Resampling.BICUBIC))
    notes = _describe_resizing(sizes, size)
    chunks = np.array_split(stack, len(stack) // 256 + 1)
    if stack[..., 3].min() < 255:
        background, note = _select_background(stack)
        notes.append(note)
        for chunk in chunks:
            opacity = chunk[..., 3:] / np.float32(255)
            chunk[..., :3] = (opacity * chunk[..., :3] + (1 - opacity) * background).round()
    is_grey = all(np.ptp(chunk[..., :3], axis=-1).max() <= GREY_TOLERANCE for chunk in chunks)
    return stack[..., :1] if is_grey else stack[..., :3], notes


def _compute_common_size(sizes: np.ndarray) -> tuple[int, int]:
    """The median (w, h) of `sizes` (n, 2), reduced to fit MAX_SIDE."""
    aspect = float(np.median(sizes[:, 0] / sizes[:, 1]))
    side = min(float(np.median(sizes.max(axis=1))), MAX_SIDE)
    return max(1, round(side * min(aspect, 1))), max(1, round(side / max(aspect, 1)))


def _describe_resizing(sizes: np.ndarray, size: tuple[int, int]) -> list[str]:
    resized_count = int((sizes != size).any(axis=1).sum())
    if not resized_count:
        return []
    cropped_count = int((abs(np.log(sizes[:, 0] / sizes[:, 1] * size[1] / size[0])) > 0.05).sum())
    cropping = f", and cropped {cropped_count:,} to that shape" if cropped_count else ""
    return [f"Resized {resized_count:,} of the images to {size[0]} × {size[1]}{cropping}."]


def _select_background(stack: np.ndarray) -> tuple[int, str]:
    """The grey level that hides the fewest outlines of the RGBA `stack`, and a note.

    Ties go to white, or to black if the foreground is mostly white.
    """
    if (max_alpha := stack[..., 3].max()) <= 1:
        raise SmallFMError(
            f"Every image is transparent: the largest alpha is {max_alpha} of 255."
            " Remove the alpha channel, or give it the same range as the other channels."
        )
    levels = np.array([255, 0, *GREY_BACKGROUNDS])
    hidden_counts = np.zeros(len(levels), int)
    foreground_count = white_count = 0
    for image in stack:
        mask = image[..., 3] > image[..., 3].max() // 2
        if mask.all():
            continue
        foreground_count += int(mask.sum())
        white_count += int((image[mask, :3] >= 256 - MIN_CONTRAST).all(axis=1).sum())
        outline = image[_find_outline(mask), :3]
        is_hidden = (abs(outline - levels[:, None, None]) < MIN_CONTRAST).all(axis=2)
        hidden_counts += is_hidden.sum(axis=1) > len(outline) / 3
    preferred = 0 if white_count > foreground_count / 2 else 255
    index = min(range(len(levels)), key=lambda i: (hidden_counts[i], levels[i] != preferred))
    note = f"Filled transparent pixels with grey level {levels[index]} of 255."
    if hidden_counts[index]:
        note += (
            f" It hides part of the outline in {hidden_counts[index]:,} of the images."
            " To choose the background, save them without transparency."
        )
    return int(levels[index]), note


def _find_outline(mask: np.ndarray) -> np.ndarray:
    """The pixels of `mask` (h, w) that have a neighbour outside it."""
    padded = np.pad(mask, 1, constant_values=True)
    return mask & ~(padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:])
