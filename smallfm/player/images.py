"""The player of an image model: uncontrolled and controlled samples from the same noise."""

from dataclasses import replace
from typing import Any

from smallfm.model.model import Model
from smallfm.player.bundles import pack_scene
from smallfm.player.captions import UNCONTROLLED_CAPTION, build_reward_table
from smallfm.player.form import (
    Choice,
    PlayerSpec,
    PreloadedBundles,
    View,
    create_class_choice,
    preload_bundles,
    serialize_settings,
)
from smallfm.player.packing import PackedBundle
from smallfm.player.slider import list_lam_values, select_initial_lam
from smallfm.player.views import parse_view
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import Simulator
from smallfm.scenes.theme import THEMES

FIGURE_SIZE = (1100, 440)
PARTICLE_COUNT = 96
PREFERRED_CLASS = "Sneaker"  # its outline shows the control's effect most clearly
CAPTION = (
    "The same noise becomes images twice, and on the right a wind steers them towards {reward}."
    " Drag λ down, and watch the class give way. Point at a dot to see its image."
)


def create_image_player(
    model: Model, preloaded: PreloadedBundles, *, follows_host_theme: bool = False
) -> PlayerSpec:
    return PlayerSpec(
        [_create_class_choice(model)],
        list_lam_values(model),
        select_initial_lam(model),
        FIGURE_SIZE,
        serialize_settings(THEMES, preloaded, follows_host_theme=follows_host_theme),
        id_prefix="images-",
    )


def preload_image_bundles(model: Model) -> PreloadedBundles:
    """A bundle for every class and slider value."""
    simulator = Simulator(model)

    def pack_view(view: View, slider_value: str) -> PackedBundle:
        return pack_image_scene(simulator, parse_image_view(model, view, slider_value))

    return preload_bundles([_create_class_choice(model)], list_lam_values(model), pack_view)


def parse_image_view(model: Model, view: dict[str, Any], slider_value: Any) -> Scene:
    scene = parse_view(model, {"label": view.get("label")}, slider_value)
    return replace(scene, layout="images", particles=PARTICLE_COUNT, size=FIGURE_SIZE)


def pack_image_scene(simulator: Simulator, scene: Scene) -> PackedBundle:
    model = simulator.model
    caption = UNCONTROLLED_CAPTION
    if scene.lam is not None:
        caption = CAPTION.format(reward=model.reward.name)
    if model.credit:
        caption += f" About the model: {model.credit}"
    return pack_scene(simulator, scene, caption=caption, table=build_reward_table(simulator, scene))


def _create_class_choice(model: Model) -> Choice:
    data = model.data
    if PREFERRED_CLASS in data.classes:
        return create_class_choice(data, data.resolve_label(PREFERRED_CLASS))
    return create_class_choice(data, data.all_labels[0])
