"""Fast matplotlib artists in pixel coordinates. One artist draws all the marks of a layer."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform
from numpy.typing import NDArray
from PIL import Image

from smallfm.scenes.arrangement import TextItem
from smallfm.scenes.layers import Array
from smallfm.scenes.text import get_text_outlines
from smallfm.scenes.theme import SHADE_COUNT, Theme

# An arrow's vertices as complex numbers: a fraction of its length plus an offset in shaft widths.
_ARROW_FRACTIONS = np.array([0, 1, 1, 1, 1, 1, 0])
_ARROW_OFFSETS = np.array([0.5j, -3 + 0.5j, -3.4 + 1.7j, 0, -3.4 - 1.7j, -3 - 0.5j, -0.5j])
_ARROW_CODES = np.array([Path.MOVETO] + [Path.LINETO] * 6, dtype=Path.code_type)
_UNIT_CIRCLE: Any = Path.unit_circle()
_SUBPIXEL_OFFSETS = np.array([[1, 1], [3, 1], [1, 3], [3, 3]]) / 4
_IDENTITY = IdentityTransform()


class HeatmapArtist(Artist):
    """`values` in [0, 1], indexed [y, x], as a square of `size` pixels in the theme's shades."""

    def __init__(self, values: Array, theme: Theme, origin: tuple[int, int], size: int) -> None:
        super().__init__()
        self.values, self.theme, self.origin, self.size = values, theme, origin, size

    def draw(self, renderer: RendererBase) -> None:
        pixels = _rasterize_heatmap(self.values.astype(np.float32).tobytes(), self.theme, self.size)
        _draw_pixels(renderer, *self.origin, pixels)


class ImageArtist(Artist):
    """An image `values` (channels, h, w) in [0, 1], in `box` (left, bottom, width, height)."""

    def __init__(self, values: Array, box: Array) -> None:
        super().__init__()
        self.values, self.box = values, box.round().astype(int).tolist()

    def draw(self, renderer: RendererBase) -> None:
        left, bottom, width, height = self.box
        channels = np.broadcast_to(self.values, (3, *self.values.shape[1:]))
        image = Image.fromarray((255 * channels.transpose(1, 2, 0)[::-1]).astype(np.uint8))
        resized = image.resize((max(width, 1), max(height, 1)), Image.Resampling.BILINEAR)
        _draw_pixels(renderer, left, bottom, np.array(resized.convert("RGBA")))


class FilledPath(Artist):
    """A path filled with one colour. Constructing a `PathPatch` is slower than drawing it."""

    def __init__(self, colour: Any, path: Path) -> None:
        super().__init__()
        self.colour, self.path = to_rgba(colour), path

    def draw(self, renderer: RendererBase) -> None:
        context = renderer.new_gc()
        context.set_linewidth(0)
        context.set_snap(False)
        context.set_clip_rectangle(self.clipbox)  # type: ignore[arg-type]
        self.fill_path(renderer, context)
        context.restore()

    def fill_path(self, renderer: RendererBase, context: GraphicsContextBase) -> None:
        renderer.draw_path(context, self.path, _IDENTITY, self.colour)


class Markers(FilledPath):
    """Dots of one diameter. Constructing a `Line2D` is slower than drawing it."""

    def __init__(self, centres: Array, colour: str, diameter: float) -> None:
        super().__init__(colour, Path(centres))
        self.outline = diameter / 2 * _UNIT_CIRCLE.vertices

    def fill_path(self, renderer: RendererBase, context: GraphicsContextBase) -> None:
        # Agg snaps markers to pixel centres, so each quadrant of a pixel gets a shifted marker.
        outline = self.outline
        if isinstance(renderer, RendererAgg):
            outline = outline + np.array([-0.5, 0.5])
        centres = np.asarray(self.path.vertices)
        quadrants = (centres % 1 >= 0.5) @ [1, 2]
        for quadrant, offset in enumerate(_SUBPIXEL_OFFSETS):
            marker = Path(outline + offset, _UNIT_CIRCLE.codes)
            positions = Path(centres[quadrants == quadrant] - offset)
            renderer.draw_markers(context, marker, _IDENTITY, positions, _IDENTITY, self.colour)


def create_arrows(
    tails: Array, vectors: Array, colour: Any, width: float, min_length: float
) -> Artist:
    # Tips are rounded to half a pixel, so that a nearly static arrow adds no bytes to a GIF.
    z = np.round(2 * (vectors @ [1, 1j])) / 2
    is_visible = abs(z) > min_length
    z, starts = z[is_visible, None], (tails @ [1, 1j])[is_visible, None]
    outlines = starts + z * (_ARROW_FRACTIONS + np.minimum(width / abs(z), 0.2) * _ARROW_OFFSETS)
    vertices = outlines.view(float).reshape(-1, 2)
    return FilledPath(colour, Path(vertices, np.tile(_ARROW_CODES, len(z))))


def create_discs(centres: Array, radii: Array, colour: Any) -> Artist:
    vertices = (centres[:, None] + radii[:, None, None] * _UNIT_CIRCLE.vertices).reshape(-1, 2)
    return FilledPath(colour, Path(vertices, np.tile(_UNIT_CIRCLE.codes, len(radii))))


def create_polylines(paths: Array, colour: str, width: float, opacity: float) -> Artist:
    """The n trajectories in `paths` (k, n, 2) as one line, separated by NaNs."""
    x, y = np.concatenate([paths, np.nan * paths[:1]]).swapaxes(0, 1).reshape(-1, 2).T
    return Line2D(x, y, color=colour, linestyle="-", lw=width, alpha=opacity)


def create_text(item: TextItem, text: str, colour: str) -> Artist:
    """One line of text as outlines, which draw much faster than matplotlib's `Text`."""
    paths, advances = zip(*get_text_outlines(text), strict=True)
    offsets = np.cumsum([0, *advances[:-1]]) - item.align * sum(advances)
    vertices = np.concatenate(
        [np.add(path.vertices, (x, 0)) for path, x in zip(paths, offsets, strict=True)]
    )
    codes = np.concatenate([path.codes for path in paths])
    return FilledPath(colour, Path(item.size * vertices + np.array([item.x, item.y]), codes))


def _draw_pixels(renderer: RendererBase, left: int, bottom: int, pixels: NDArray[np.uint8]) -> None:
    context = renderer.new_gc()
    renderer.draw_image(context, left, bottom, pixels)
    context.restore()


@lru_cache(2)
def _rasterize_heatmap(values: bytes, theme: Theme, size: int) -> NDArray[np.uint8]:
    """RGBA pixels (size, size, 4) for a square float32 array, which most panels share."""
    levels = np.frombuffer(values, np.float32) * (SHADE_COUNT - 1) + 0.5
    image = Image.fromarray(levels.reshape(math.isqrt(len(levels)), -1))
    indices = np.asarray(image.resize((size, size), Image.Resampling.BILINEAR)).astype(np.uint8)
    rgba = np.column_stack([theme.compute_shades(), np.full(SHADE_COUNT, 255)]).astype(np.uint8)
    return rgba.view(np.uint32).take(indices, mode="clip")[..., None].view(np.uint8)
