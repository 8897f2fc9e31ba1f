"""The player in a notebook. Cell outputs share one document, so each player gets an iframe."""

from dataclasses import dataclass, replace
from html import escape
from typing import Any

from smallfm.model.model import Model
from smallfm.player.document import render_scene_document
from smallfm.player.views import FIGURE_SIZE
from smallfm.scenes.simulator import Simulator
from smallfm.scenes.validation import create_scene, validate_scene

IFRAME_HEIGHT = 600


@dataclass(frozen=True, repr=False)
class NotebookPlayer:
    """A player that a notebook displays. `html` is the complete document."""

    html: str

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.html)

    def __repr__(self) -> str:
        return "<smallfm player: display it in a notebook, or use animate(pipe, 'flow.html')>"


def wrap_in_iframe(html: str) -> str:
    return (
        f'<iframe title="smallfm" sandbox="allow-scripts" srcdoc="{escape(html)}"'
        f' style="width: 100%; max-width: 900px; height: {IFRAME_HEIGHT}px; border: 0"></iframe>'
    )


def show_player(model: Model, keywords: dict[str, Any]) -> NotebookPlayer:
    """`keywords` are fields of `Scene`. With several panels, `size` defaults to `FIGURE_SIZE`."""
    scene = create_scene(model, keywords)
    has_several_panels = scene.layout not in ("single", "sweep") or len(scene.lams) > 1
    if has_several_panels and "size" not in keywords:
        scene = replace(scene, size=FIGURE_SIZE)
    simulator = Simulator(model)
    validate_scene(simulator, scene, "player")
    return NotebookPlayer(render_scene_document(simulator, scene))
