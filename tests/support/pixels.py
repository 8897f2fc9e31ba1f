"""Reads the pixels of rendered figures."""

import numpy as np
from PIL import Image, ImageSequence

from smallfm.scenes.theme import to_rgb255


def read_frames(path):
    with Image.open(path) as image:
        return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]


def count_pixels(frame, colour):
    return (abs(frame - to_rgb255(colour)).max(axis=2) < 12).sum()
