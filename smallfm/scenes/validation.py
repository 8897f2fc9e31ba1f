"""Validates a scene against its layout, its output format and its model.

An option that would have no effect is an error.
"""

from dataclasses import replace
from typing import Any

import torch

from smallfm.core.errors import SmallFMError, attach_error_key, format_value
from smallfm.model import dynamics
from smallfm.model.model import Model
from smallfm.scenes.layouts import list_runs
from smallfm.scenes.panels import MAX_TILE_COUNT
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import Simulator
from smallfm.scenes.theme import resolve_theme

CONTROL_FIELDS = ("lam", "alpha", "rescale")
UNUSED_FIELDS_BY_LAYOUT = {
    "grid": ("label",),
    "sweep": (*CONTROL_FIELDS, "arrows", "arrow_density", "trails", "follow", "time"),
    "pretrained": (*CONTROL_FIELDS, "label", "stage", "guidance", "background"),
    "conditional": (*CONTROL_FIELDS, "background"),
    "versus": ("alpha", "rescale"),
    "rescaled": ("alpha", "rescale"),
    "messages": ("lam", "rescale", "background"),
}
UNUSED_FIELDS_BY_KIND = {
    "still": ("frames", "duration", "hold"),
    "animation": ("time",),
    "set of frames": ("duration", "hold", "time"),
    "player": (),
}


def create_scene(model: Model, keywords: dict[str, Any]) -> Scene:
    """`Scene(**keywords)`. A fine-tuned flow gets its default λ if the layout uses `lam`."""
    if "lam" in UNUSED_FIELDS_BY_LAYOUT.get(keywords.get("layout", ""), ()):
        return Scene(**keywords)
    lam = dynamics.resolve_default_lam(model, keywords.get("lam"), keywords.get("alpha"))
    return Scene(**keywords | {"lam": lam})


def find_unused_fields(scene: Scene, kind: str) -> dict[str, str]:
    """Map each field that has no effect on this kind of output to the reason."""
    article = "an" if kind == "animation" else "a"
    reasons = dict.fromkeys(UNUSED_FIELDS_BY_KIND[kind], f"in {article} {kind}")
    if kind == "player" and scene.layout != "sweep":
        reasons["frames"] = "in a player, which draws at the screen's refresh rate"
    if scene.lam is None:
        reasons["rescale"] = "without a lam"
    if scene.label is None and scene.layout != "grid":
        reasons["guidance"] = "without a label"
    if scene.layout != "versus":
        reasons["versus"] = "outside the versus layout"
    if scene.arrows == "none":
        reasons["arrow_density"] = "without arrows"
    for name in UNUSED_FIELDS_BY_LAYOUT.get(scene.layout, ()):
        reasons[name] = f"in the {scene.layout} layout"
    return reasons


def validate_scene(simulator: Simulator, scene: Scene, kind: str) -> None:
    """Raise `SmallFMError`, before any simulation, if the scene cannot be drawn as specified."""
    for name, reason in find_unused_fields(scene, kind).items():
        if (value := getattr(scene, name)) != getattr(Scene, name):
            raise SmallFMError(
                f"{name} has no effect {reason}. Remove {name}={format_value(value)}.", key=name
            )
    _validate_field_combinations(scene)
    _validate_against_model(simulator.model, scene)
    _validate_runs(simulator, scene)


def _validate_field_combinations(scene: Scene) -> None:
    layout = scene.layout
    if len(scene.lams) > 1 and layout not in ("single", "pair"):
        raise SmallFMError(
            f"Several values of lam need the single or the pair layout, not {layout!r}.", key="lam"
        )
    if scene.background == "value" and scene.lam is None:
        raise SmallFMError("background='value' needs a lam, as V depends on λ.", key="background")
    if layout in ("soft", "messages") and scene.alpha is None:
        raise SmallFMError(f"layout={layout!r} needs an alpha.", key="layout")
    if layout == "versus" and not (scene.versus and scene.lam):
        raise SmallFMError("layout='versus' needs a lam, and a name in versus.", key="layout")
    if layout == "versus" and scene.background == "value":
        raise SmallFMError(
            "layout='versus' does not support background='value': a baseline has no value"
            " function.",
            key="background",
        )
    if layout == "images" and (scene.follow or 0) >= MAX_TILE_COUNT:
        raise SmallFMError(
            f"follow must be from 0 to {MAX_TILE_COUNT - 1} in the images layout, not"
            f" {scene.follow}: only those particles are decoded.",
            key="follow",
        )
    if layout == "grid" and scene.stage == "base":
        raise SmallFMError(
            "layout='grid' does not support stage='base': the base flow has no classes.",
            key="stage",
        )
    with attach_error_key("colours"):
        resolve_theme(scene)


def _validate_against_model(model: Model, scene: Scene) -> None:
    space = model.data.space
    if scene.layout == "images":
        space.validate_has_images("layout='images'", key="layout")
    if scene.layout == "messages":
        space.validate_supports_grid("layout='messages'", key="layout")
    if scene.background == "value":
        space.validate_supports_grid("background='value'", key="background")
    with attach_error_key("label"):
        model.data.resolve_label(scene.label)
    with attach_error_key("lam"):
        for lam in scene.lams:
            if lam is not None:
                model.validate_lam(lam)


def _validate_runs(simulator: Simulator, scene: Scene) -> None:
    """Bind the fields of each run, which validates its steering."""
    for run in list_runs(scene, include_own_control=not simulator.entries):
        with attach_error_key("versus"):
            model = simulator.resolve_model(run)
        if scene.layout == "sweep":
            run = replace(run, lam=model.lam_range[0])
        with attach_error_key("stage" if run.alpha is None else "alpha"):
            dynamics.create_fields(model, run)
        if scene.background == "value" and run.lam is not None and not run.rescale:
            with attach_error_key("background"):
                model.compute_value(torch.zeros(1, model.data.dim), 0.0, None, run.lam)
