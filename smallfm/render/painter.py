"""Draws a `FigureSpec` with matplotlib: static layers once, and the others for each frame.

One point is one pixel. There are no `Axes`, which would take most of the drawing time.
"""

from collections.abc import Iterator
from itertools import takewhile

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.transforms import Bbox, IdentityTransform
from numpy.typing import NDArray
from PIL import Image

from smallfm.core.cancellation import raise_if_cancelled
from smallfm.render import artists
from smallfm.scenes.arrangement import arrange_figure
from smallfm.scenes.layers import (
    Arrows,
    Discs,
    Dots,
    FigureSpec,
    Heatmap,
    ImageGrid,
    Layer,
    SelectedPath,
    Trails,
    get_text_at,
)
from smallfm.scenes.scene import Scene
from smallfm.scenes.theme import resolve_theme

Pixels = NDArray[np.uint8]

DPI = 72
IMAGE_PALETTE_SIZE = 200


class Painter:
    """Draws `spec` at any time t, as pixels or as a matplotlib figure."""

    def __init__(self, spec: FigureSpec, scene: Scene) -> None:
        self.spec, self.scene, self.theme = spec, scene, resolve_theme(scene)
        self.arrangement = arrange_figure(spec, scene.size, scene.text_scale)
        self._figure = Figure((scene.size[0] / DPI, scene.size[1] / DPI), DPI, frameon=False)

    def compute_image_palette(self) -> bytes:
        """The dominant RGB colours of all `ImageGrid` layers, for a GIF's palette."""
        layers = (layer for panel in self.spec.panels for layer in panel.layers)
        images = [layer.values for layer in layers if isinstance(layer, ImageGrid)]
        if not images:
            return b""
        pixels = np.concatenate([np.moveaxis(x, 2, -1).reshape(-1, 1, x.shape[2]) for x in images])
        rgb = (255 * np.broadcast_to(pixels, (len(pixels), 1, 3))).astype(np.uint8)
        return bytes(Image.fromarray(rgb).quantize(IMAGE_PALETTE_SIZE).getpalette() or ())

    def compute_frame_times(self) -> list[float]:
        """The time t of each frame. The last is always 1."""
        return (1 - np.linspace(0, 1, self.scene.frames)[::-1] ** self.spec.easing).tolist()

    def iterate_frames(self, times: list[float]) -> Iterator[Pixels]:
        """Yield RGBA frames (height, width, 4). They share one buffer."""
        renderer = RendererAgg(int(self.scene.size[0]), int(self.scene.size[1]), DPI)
        pixels = np.asarray(renderer.buffer_rgba())
        self._draw_artists(renderer, 1, animated=False)
        background = pixels.copy()
        for t in times:
            pixels[:] = background
            self._draw_artists(renderer, t, animated=True)
            yield pixels

    def create_figure(self, t: float) -> Figure:
        """The frame at time `t`, for a vector format."""
        ordered = [*self._iterate_artists(t, False), *self._iterate_artists(t, True)]
        for zorder, artist in enumerate(ordered):
            artist.set(zorder=zorder, transform=IdentityTransform())
            self._figure.add_artist(artist)
        return self._figure

    def _draw_artists(self, renderer: RendererAgg, t: float, animated: bool) -> None:
        for artist in self._iterate_artists(t, animated):
            raise_if_cancelled()
            artist.set_figure(self._figure)
            artist.draw(renderer)

    def _iterate_artists(self, t: float, animated: bool) -> Iterator[Artist]:
        """The static background, or the first animated layer and all layers above it."""
        size = self.arrangement.panel_size
        if not animated:
            page = Path(Bbox([(0, 0), self.scene.size]).padded(1).corners()[[0, 1, 3, 2]])
            yield artists.FilledPath(self.theme.page, page)
        for panel, origin in zip(self.spec.panels, self.arrangement.panel_origins, strict=True):
            static_layers = tuple(takewhile(lambda layer: len(layer.values) == 1, panel.layers))
            clip_box = Bbox.from_bounds(*origin, size, size)
            for layer in panel.layers[len(static_layers) :] if animated else static_layers:
                for artist in self._iterate_layer_artists(layer, t, origin):
                    artist.clipbox = clip_box
                    yield artist
        for item in self.arrangement.texts:
            if (len(item.strings) > 1) == animated and (text := get_text_at(item.strings, t)):
                yield artists.create_text(item, text, getattr(self.theme, item.colour))

    def _iterate_layer_artists(
        self, layer: Layer, t: float, origin: tuple[int, int]
    ) -> Iterator[Artist]:
        spec, size, selected = self.spec, self.arrangement.panel_size, self.spec.selected_index
        values = spec.interpolate_array(layer.values, t)
        if isinstance(layer, Heatmap):
            yield artists.HeatmapArtist(values, self.theme, origin, size)
            return
        if isinstance(layer, ImageGrid):
            tiles = list(zip(values, layer.boxes, strict=True))
            if selected is not None:
                tiles.append((values[selected], layer.enlarged_boxes[selected]))
            for image, box in tiles:
                yield artists.ImageArtist(image, size * np.array(box) + (*origin, 0, 0))
            return
        colour, current = getattr(self.theme, layer.colour), size * values
        match layer:
            case Dots():
                yield artists.Markers(current + origin, colour, size * layer.diameter)
            case Discs():
                radii = size * spec.interpolate_array(layer.radii, t)
                yield artists.create_discs(current + origin, radii, (colour, layer.opacity))
            case Arrows():
                rgba = (colour, float(spec.interpolate_array(layer.opacity, t)))
                tails, width = size * layer.tails + origin, size * layer.width
                yield artists.create_arrows(tails, current, rgba, width, size * layer.min_length)
            case Trails():
                past = size * layer.values[: int(spec.find_knot_position(layer.values, t)) + 1]
                paths = np.concatenate([past[:, : layer.count], current[None, : layer.count]])
                width = size * layer.width
                yield artists.create_polylines(paths + origin, colour, width, layer.opacity)
            case SelectedPath() if selected is not None:
                path, width = size * layer.values[:, [selected]], size * layer.width
                yield artists.create_polylines(path + origin, colour, width, 1)
                yield artists.Markers(current[[selected]] + origin, colour, 4 * width)
