"""A player as one HTML file, with a preloaded bundle for every class and slider value."""

from collections.abc import Sequence
from dataclasses import replace

from smallfm.core.errors import SmallFMError
from smallfm.player.assets import link_modules, read_assets, render_template
from smallfm.player.bundles import pack_scene
from smallfm.player.form import (
    PlayerSpec,
    View,
    create_class_choice,
    preload_bundles,
    serialize_settings,
)
from smallfm.player.packing import PackedBundle
from smallfm.player.slider import format_slider_value, list_lam_values, parse_lam
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import Simulator
from smallfm.scenes.theme import resolve_theme
from smallfm.scenes.validation import UNUSED_FIELDS_BY_LAYOUT

MAX_PATH_COUNT = 4_000_000  # about 100 MB of HTML


def render_scene_document(simulator: Simulator, scene: Scene) -> str:
    """Render a scene, with a class field and a λ slider where they affect its layout."""
    model, unused_fields = simulator.model, UNUSED_FIELDS_BY_LAYOUT.get(scene.layout, ())
    class_choice = create_class_choice(model.data, model.data.resolve_label(scene.label))
    if "label" in unused_fields or scene.stage == "base":
        class_choice = replace(class_choice, options={class_choice.value: ""})
    has_lam_slider = (
        "lam" not in unused_fields
        and (scene.alpha is None or scene.layout == "soft")
        and len(scene.lams) == 1
        and scene.stage == "conditional"
    )
    initial_lam = format_slider_value(scene.lams[0])
    lam_values = list_lam_values(model, scene.lam) if has_lam_slider else [initial_lam]
    if len(model.data.all_labels) * len(lam_values) * scene.particles > MAX_PATH_COUNT:
        raise SmallFMError(
            f"A player holds at most {MAX_PATH_COUNT:,} paths over all classes and values of λ,"
            f" and particles={scene.particles:,} exceeds that. Reduce particles."
        )

    def pack_view(view: View, slider_value: str) -> PackedBundle:
        lam = parse_lam(slider_value) if has_lam_slider else scene.lam
        label = model.data.all_labels[int(view["label"])]
        return pack_scene(simulator, replace(scene, label=label, lam=lam))

    # An error in the requested view is raised. One in another view becomes an error bundle.
    pack_view({"label": class_choice.value}, initial_lam)
    preloaded = preload_bundles([class_choice], lam_values, pack_view)
    settings = serialize_settings({scene.theme: resolve_theme(scene)}, preloaded)
    player = PlayerSpec([class_choice], lam_values, initial_lam, scene.size, settings, scene.time)
    return render_document([player], scene.title or f"smallfm: {model.data.name}")


def render_document(players: Sequence[PlayerSpec], title: str, is_site: bool = False) -> str:
    """Render a self-contained HTML document. `is_site` adds a header, captions and metrics."""
    return render_template(
        "player/document.html",
        players=players,
        title=title,
        is_site=is_site,
        style=read_assets("player/player.css"),
        script=link_modules("player/document.js"),
    )
