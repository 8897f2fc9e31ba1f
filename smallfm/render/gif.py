"""Compact GIF encoding: one global palette, and only the changed pixels of each frame."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import imageio.v3 as iio
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from smallfm.hub.saving import GIF_COMMENT
from smallfm.render.painter import Pixels
from smallfm.scenes.theme import Theme, to_rgb255

TRANSPARENT_COLOUR = bytes([0, 255, 1])  # The last palette entry. No theme uses it.
MAX_PIXELS = 10**9  # Over all frames, which Pillow holds in memory.
BLEND_OPACITIES = (0.16, 0.45, 0.72, 1)  # Faded arrows, discs, antialiased edges, solid marks.


def compute_delays(frame_count: int, duration: float, hold: float) -> list[int]:
    """Milliseconds per frame, in multiples of 10 that sum to `duration` + `hold` seconds."""
    centiseconds = np.diff(np.linspace(0, 100 * duration, frame_count + 1).round())
    centiseconds[-1] += round(100 * hold)
    return [10 * int(delay) for delay in centiseconds]


def encode_frames(
    frames: Iterable[Pixels], delays: Sequence[int], theme: Theme, image_palette: bytes = b""
) -> bytes:
    """Encode RGBA frames as a looping GIF."""
    palette, lookup_table = build_palette(theme, image_palette)
    transparent_index = len(palette) // 3 - 1
    options: dict[str, Any] = {
        "mode": "P",
        "palette": palette,
        "transparency": transparent_index,
        "disposal": 1,
        "optimize": False,
        "comment": GIF_COMMENT,
        "duration": delays if len(delays) > 1 else delays[0],
        "loop": 0,
    }
    deltas = list(_iterate_deltas(frames, lookup_table, transparent_index))
    return iio.imwrite("<bytes>", deltas, plugin="pillow", extension=".gif", **options)


def _iterate_deltas(
    frames: Iterable[Pixels], lookup_table: Pixels, transparent_index: int
) -> Iterator[Pixels]:
    """Yield each frame as palette indices, transparent where the displayed index is unchanged."""
    for frame_index, frame in enumerate(frames):
        pixels = frame.view(np.uint32).ravel()
        delta = np.full(len(pixels), transparent_index, np.uint8)
        if frame_index == 0:
            previous, displayed = ~pixels, delta.copy()
        changed = np.flatnonzero(pixels != previous)
        previous[changed] = colours = pixels[changed]
        indices = lookup_table[_compute_lookup_index(colours)]
        delta[changed] = np.where(indices == displayed[changed], transparent_index, indices)
        displayed[changed] = indices
        yield delta.reshape(frame.shape[:2])


@lru_cache(8)
def build_palette(theme: Theme, image_palette: bytes) -> tuple[bytes, NDArray[np.uint8]]:
    """A palette of the theme's colours and blends, and a lookup table of the nearest entries."""
    shades = theme.compute_shades()
    if image_palette:  # A figure with images has no heatmap, so the images get those entries.
        shades = shades[:1]
    marks = list(map(to_rgb255, (theme.particle, theme.flow, theme.wind, theme.ink, theme.data)))
    backgrounds = [*shades[np.linspace(0, len(shades) - 1, 5).astype(int)], to_rgb255(theme.data)]
    opacities = np.array(BLEND_OPACITIES)[:, None]
    blends = [back + opacities * (mark - back) for mark in marks for back in backgrounds]
    blends += [shades[::2] + 0.45 * (to_rgb255(theme.particle) - shades[::2])]
    text = np.linspace(to_rgb255(theme.page), to_rgb255(theme.ink), 8)
    colours = np.unique(np.concatenate([shades, text, *blends]).round().astype(np.uint8), axis=0)
    image_colours = np.frombuffer(image_palette, np.uint8).reshape(-1, 3)[: 255 - len(colours)]
    colours = np.unique(np.concatenate([colours, image_colours]), axis=0)
    exact_colours = np.concatenate([shades, text[[0, -1]], marks])
    return colours.tobytes() + TRANSPARENT_COLOUR, _build_lookup_table(colours, exact_colours)


def _build_lookup_table(palette: Pixels, exact_colours: NDArray[np.floating]) -> Pixels:
    """The nearest palette index for each of 64³ colours. `exact_colours` map to themselves."""
    reference = Image.new("P", (1, 1))
    reference.putpalette(palette.tobytes())
    levels = np.arange(2, 256, 4, dtype=np.uint8)
    blue, green, red = np.meshgrid(levels, levels, levels, indexing="ij")
    cube = Image.fromarray(np.stack([red, green, blue], axis=-1).reshape(512, 512, 3))
    table = np.array(cube.quantize(palette=reference, dither=Image.Dither.NONE)).ravel()
    for colour in np.round(exact_colours).astype(np.uint32):
        lookup_index = _compute_lookup_index(colour @ [1, 2**8, 2**16])
        table[lookup_index] = (palette == colour).all(axis=1).argmax()
    return table


def _compute_lookup_index(pixels: NDArray[np.uint32]) -> NDArray[np.integer]:
    """Pack the top 6 bits of each RGB channel into one index."""
    return (pixels >> 2 & 0x3F) | (pixels >> 4 & 0xFC0) | (pixels >> 6 & 0x3F000)
