"""Small image sets, and writers for each format that `read_images` accepts."""

import struct

import numpy as np
import torch
from PIL import Image

IMAGE_COUNT = 20
GREY = np.random.default_rng(0).integers(0, 256, (IMAGE_COUNT, 8, 12), dtype=np.uint8)
GREY[:, 0, :2] = 0, 255
COLOUR = np.stack([GREY, GREY[::-1], 255 - GREY], axis=-1)
LABELS = np.arange(IMAGE_COUNT) % 2


def write_images(directory, arrays=GREY, suffix=".png", **options):
    directory.mkdir(parents=True, exist_ok=True)
    for k, array in enumerate(arrays):
        Image.fromarray(array).save(directory / f"{k:03}{suffix}", **options)
    return directory


def write_idx(path, array, encode=bytes):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    path.write_bytes(encode(header + array.astype(np.uint8).tobytes()))
    return path


def write_npz(directory, **arrays):
    np.savez(directory / "set.npz", **arrays)
    return directory / "set.npz"


def has_pixels(images, expected):
    """Whether an ImageDataset holds the bytes `expected`, (n, h, w) or (n, h, w, channels)."""
    channels_last = torch.tensor(expected.copy().reshape(*expected.shape[:3], -1))
    is_equal = torch.equal(images.pixels, channels_last.permute(0, 3, 1, 2))
    return images.pixels.dtype == torch.uint8 and is_equal
