"""Frame bundles: a scene's layers, an arrangement for each screen width, and metadata."""

from dataclasses import replace
from typing import Any

from smallfm.player.packing import PackedBundle, pack_content
from smallfm.player.slider import format_slider_value
from smallfm.scenes.arrangement import Arrangement, arrange_figure, arrange_for_width
from smallfm.scenes.layers import FigureSpec
from smallfm.scenes.layouts import build_figure
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import Simulator

MIN_FONT_SIZE = 12
NARROW_WIDTHS = (560, 350, 290)


def pack_scene(simulator: Simulator, scene: Scene, **metadata: Any) -> PackedBundle:
    return pack_figure(build_figure(simulator, scene), scene, **metadata)


def pack_figure(figure: FigureSpec, scene: Scene, **metadata: Any) -> PackedBundle:
    """Pack the `FrameBundle` of types.d.ts. Its first arrangement is the one that files use."""
    widths = (width for width in NARROW_WIDTHS if width < scene.size[0])
    arrangements = [
        arrange_figure(figure, scene.size, scene.text_scale),
        *(arrange_for_width(figure, width, MIN_FONT_SIZE) for width in widths),
    ]
    return pack_content(
        {
            "panels": [panel.layers for panel in figure.panels],
            "arrangements": list(map(_compress_texts, arrangements)),
            "knots": figure.knots,
            "interpolates": figure.interpolates,
            "easing": figure.easing,
            "selected_index": figure.selected_index,
            "seconds": scene.duration_seconds,
            "hold": scene.hold,
            "lam": format_slider_value(scene.lams[0]),
            "description": "; ".join(panel.title for panel in figure.panels),
            **metadata,
        }
    )


def pack_error(error: Exception) -> PackedBundle:
    """A bundle that makes the player show the error's message."""
    return pack_content({"error": str(error)})


def _compress_texts(arrangement: Arrangement) -> Arrangement:
    """Drop empty texts and round the others' geometry, to shorten the JSON."""
    texts = [
        replace(text, x=round(text.x, 1), y=round(text.y, 1), size=round(text.size, 2))
        for text in arrangement.texts
        if any(text.strings)
    ]
    return replace(arrangement, texts=texts)
