"""Colour themes, whose marks are distinguishable under the common colour vision deficiencies."""

from dataclasses import dataclass, fields, replace

import numpy as np
from matplotlib.colors import is_color_like, to_hex, to_rgb
from numpy.typing import NDArray

from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.validation import validate_choice
from smallfm.scenes.scene import Scene

SHADE_COUNT = 32

# Okabe and Ito's palette. It repeats after eight classes, so figures also label each class.
CLASS_COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#8c7a00",
    "#777777",
)


@dataclass(frozen=True)
class Theme:
    """A colour for each role in `Scene.colours`.

    Heatmaps range from `panel` to `peak`. `ink` is for text, and `wind` for the control.
    """

    page: str
    panel: str
    peak: str
    ink: str
    data: str
    particle: str
    flow: str
    wind: str

    def compute_shades(self) -> NDArray[np.float64]:
        """The heatmap's colours from low to high, (SHADE_COUNT, 3) in [0, 255]."""
        return np.linspace(to_rgb255(self.panel), to_rgb255(self.peak), SHADE_COUNT).round()


def to_rgb255(colour: str) -> NDArray[np.float64]:
    return np.array(to_rgb(colour)) * 255


THEMES = {
    "light": Theme(
        page="#ffffff",
        panel="#f7f5f0",
        peak="#f6bd45",
        ink="#1d232e",
        data="#a9bcd4",
        particle="#0b4fa8",
        flow="#9a9fa8",
        wind="#d92b1f",
    ),
    "dark": Theme(
        page="#0f0f11",
        panel="#191c23",
        peak="#9c7118",
        ink="#eef0f4",
        data="#3a516e",
        particle="#86c8ff",
        flow="#737a87",
        wind="#ff6a5c",
    ),
}


def resolve_theme(scene: Scene) -> Theme:
    """The theme `scene.theme`, overridden by `scene.colours`."""
    for role, colour in scene.colours:
        validate_choice("A role in colours", role, [field.name for field in fields(Theme)])
        if not is_color_like(colour):
            raise SmallFMError(
                f"{format_value(colour)} is not a colour. Set colours[{role!r}] to a colour name"
                " or #rrggbb."
            )
    return replace(THEMES[scene.theme], **{role: to_hex(colour) for role, colour in scene.colours})
