"""A figure as plain arrays and texts: the input of both renderers.

Lengths are fractions of a panel's side, from its lower left corner. A colour is a field name of
`Theme`. An array's first axis spans the figure's knots evenly, and has length 1 if it is static.
The player receives the layers' class names and field names.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]

TimedText = tuple[str, ...]
"""Strings at evenly spaced times from 0 to 1. The one nearest in time is displayed."""


@dataclass(frozen=True, eq=False)
class Heatmap:
    """`values` (k, m, m) from 0 to 1, indexed [knot, y, x], drawn in the theme's shades."""

    values: Array


@dataclass(frozen=True, eq=False)
class Dots:
    """Opaque markers centred on `values` (k, n, 2)."""

    values: Array
    colour: str
    diameter: float


@dataclass(frozen=True, eq=False)
class Trails:
    """The first `count` of the trajectories `values` (k, n, 2), up to the current time."""

    values: Array
    colour: str
    width: float
    opacity: float
    count: int


@dataclass(frozen=True, eq=False)
class SelectedPath:
    """The selected particle's whole trajectory in `values` (k, n, 2), and its current position."""

    values: Array
    colour: str
    width: float


@dataclass(frozen=True, eq=False)
class Discs:
    """Translucent discs centred on `values` (k, n, 2), with `radii` (k, n)."""

    values: Array
    colour: str
    radii: Array
    opacity: float


@dataclass(frozen=True, eq=False)
class Arrows:
    """Vectors `values` (k, n, 2) from `tails` (n, 2). Those up to `min_length` are not drawn."""

    values: Array
    colour: str
    width: float
    tails: Array
    min_length: float
    opacity: Array


@dataclass(frozen=True, eq=False)
class ImageGrid:
    """Images `values` (k, n, channels, h, w) from 0 to 1, in `boxes` (left, bottom, w, h).

    The selected particle's image is drawn again on top, in its entry of `enlarged_boxes`.
    """

    values: Array
    boxes: list[list[float]]
    enlarged_boxes: list[list[float]]


Layer = Heatmap | ImageGrid | Dots | Trails | SelectedPath | Discs | Arrows


@dataclass(frozen=True)
class Annotation:
    """Text inside a panel, offset from `anchor` in `direction`.

    It describes a `fraction` of the samples. A small panel omits those with a small fraction.
    """

    strings: TimedText
    anchor: tuple[float, float]
    direction: tuple[int, int]
    fraction: float


@dataclass(frozen=True)
class Panel:
    """A square plot with a title and a note. `layers` are ordered from back to front."""

    title: str
    note: TimedText
    layers: tuple[Layer, ...]
    annotations: tuple[Annotation, ...] = ()


@dataclass(frozen=True, eq=False)
class FigureSpec:
    """Panels that share a clock. `legend` has (symbol, colour, name) entries.

    Between `knots`, arrays are interpolated linearly if `interpolates`, and otherwise the nearest
    knot is used. At a fraction s of an animation, the time is 1 − (1 − s)^`easing`.
    `selected_index` is the particle whose trajectories are drawn.
    """

    panels: tuple[Panel, ...]
    clock: TimedText
    legend: tuple[tuple[str, str, str], ...]
    knots: Array
    interpolates: bool = True
    easing: float = 1.5
    title: str = ""
    selected_index: int | None = None

    def find_knot_position(self, values: Array, t: float) -> float:
        """The fractional index of time `t` along the first axis of `values`."""
        positions = np.linspace(0, len(values) - 1, len(self.knots))
        position = float(np.interp(t, self.knots, positions))
        return position if self.interpolates else int(position + 0.5)

    def interpolate_array(self, values: Array, t: float) -> Array:
        """The entry of `values` at time `t`."""
        index, weight = divmod(self.find_knot_position(values, t), 1)
        previous = values[int(index)]
        return previous + weight * (values[int(index) + 1] - previous) if weight else previous


def get_text_at(strings: TimedText, t: float) -> str:
    return strings[int(t * (len(strings) - 1) + 0.5)]
