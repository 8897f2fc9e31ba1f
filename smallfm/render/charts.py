"""Helpers for figures with axes, in a theme's colours and a font size that suits slides."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from smallfm.core.errors import SmallFMError
from smallfm.core.files import write_atomically
from smallfm.core.types import VIEW_HALF_WIDTH
from smallfm.data.fonts import select_font_families
from smallfm.scenes.text import truncate_text
from smallfm.scenes.theme import CLASS_COLOURS, THEMES, Theme

DPI = 100
FONT_SIZE = 18
SUFFIXES = (".png", ".pdf", ".svg")
_METADATA_WITHOUT_DATE: dict[str, Any] = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
_RC_PARAMS_LOCK = Lock()


def create_figure(
    rows: int,
    columns: int,
    size: tuple[int, int],
    theme: Theme = THEMES["light"],
    dpi: float = DPI,
    figure_class: type[Figure] = Figure,
    **gridspec: Any,
) -> tuple[Figure, list[Axes]]:
    """A figure of `size` pixels, and its axes in row-major order."""
    engine = None if gridspec else ConstrainedLayoutEngine(h_pad=0.14, w_pad=0.14, compress=True)
    width, height = ((side + 1e-6) / dpi for side in size)  # Or truncation could lose a pixel.
    figure = figure_class((width, height), dpi, facecolor=theme.page, layout=engine)
    panels = list(figure.subplots(rows, columns, squeeze=False, gridspec_kw=gridspec).flat)
    for axes in panels:
        axes.set_facecolor(theme.page)
        axes.tick_params(colors=theme.ink, labelsize=FONT_SIZE - 2, which="both")
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(theme.ink)
    return figure, panels


@contextmanager
def write_chart(
    path: Path, rows: int, columns: int, size: tuple[int, int], theme: Theme = THEMES["light"]
) -> Iterator[list[Axes]]:
    """Yield axes, and save their figure after the block. `path` is validated before it."""
    if path.suffix.lower() not in SUFFIXES:
        raise SmallFMError(f"Cannot write {path}: its suffix must be one of {', '.join(SUFFIXES)}.")
    with write_atomically(path) as temporary_path:
        figure, panels = create_figure(rows, columns, size, theme)
        yield panels
        save_figure(figure, temporary_path)


def compute_slide_dpi(size: tuple[int, int]) -> float:
    """The DPI at which text takes the same fraction of a slide of any `size`."""
    return 1.1 * DPI * min(size[0] / 1280, size[1] / 720)


def save_figure(figure: Figure, path: Path) -> None:
    """Save without a date or random identifiers, so that the bytes are reproducible."""
    with _RC_PARAMS_LOCK, matplotlib.rc_context({"svg.hashsalt": "smallfm", "savefig.bbox": None}):
        figure.savefig(path, dpi="figure", metadata=_METADATA_WITHOUT_DATE.get(path.suffix.lower()))


def set_titles(axes: Axes, title: str, x_label: str = "", y_label: str = "") -> None:
    colour = axes.spines["left"].get_edgecolor()
    axes.set_title(title, loc="left", color=colour, size=FONT_SIZE, **get_literal_text_style(title))
    axes.set_xlabel(x_label, color=colour, size=FONT_SIZE - 1)
    axes.set_ylabel(y_label, color=colour, size=FONT_SIZE - 1)


def add_legend(axes: Axes, location: Any = "best") -> None:
    colour: Any = axes.spines["left"].get_edgecolor()
    axes.legend(loc=location, frameon=False, labelcolor=[colour], fontsize=FONT_SIZE - 2)


def get_literal_text_style(text: str) -> dict[str, Any]:
    """Text properties that draw a user's `text` verbatim, in a font that has its glyphs."""
    return {"parse_math": False, "usetex": False, "family": select_font_families(text)}


def style_plane_axes(axes: Axes, theme: Theme, half_width: float = VIEW_HALF_WIDTH) -> None:
    """Make `axes` a square view without ticks or spines."""
    limits = (-half_width, half_width)
    axes.set(xlim=limits, ylim=limits, xticks=[], yticks=[], aspect="equal")
    axes.set_facecolor(theme.panel)
    axes.spines[:].set_visible(False)


def scatter_classes(axes: Axes, points: Any, labels: Any, size: float = 9) -> None:
    scatter_points(axes, points, size, c=np.take(CLASS_COLOURS, np.asarray(labels), mode="wrap"))


def scatter_points(axes: Axes, points: Any, size: float, **style: Any) -> None:
    x, y = np.asarray(points).T
    axes.scatter(x, y, size, **{"linewidths": 0, **style})


def add_text_label(axes: Axes, name: str, position: Any, theme: Theme) -> None:
    """Draw `name`, truncated, in a box centred on `position`."""
    text, (x, y) = truncate_text(name, 9), position
    box = {"facecolor": theme.page, "edgecolor": "none", "alpha": 0.85, "boxstyle": "round,pad=0.2"}
    style = get_literal_text_style(text)
    axes.text(
        x, y, text, size=FONT_SIZE, color=theme.ink, ha="center", va="center", bbox=box, **style
    )


def create_colormap(theme: Theme) -> LinearSegmentedColormap:
    return LinearSegmentedColormap.from_list("shades", [theme.panel, theme.peak])
