"""The static site: the page's main players with every bundle preloaded, as one document."""

from functools import cache

from smallfm.model.model import Model
from smallfm.player.captions import CaptionBuilder
from smallfm.player.document import render_document
from smallfm.player.form import PlayerSpec, preload_bundles, serialize_settings
from smallfm.player.images import create_image_player, preload_image_bundles
from smallfm.player.slider import list_lam_values, select_initial_lam
from smallfm.player.views import FIGURE_SIZE, list_choices, parse_view
from smallfm.scenes.simulator import Simulator
from smallfm.scenes.theme import THEMES


def render_static_page(*models: Model) -> str:
    return render_document(list(map(_create_player, models)), "smallfm", is_site=True)


def _create_player(model: Model) -> PlayerSpec:
    if model.data.space.has_images:
        return create_image_player(model, preload_image_bundles(model))
    choices, lam_values = list_choices(model), list_lam_values(model)
    # Many views have equal scenes, since the first two steps ignore λ.
    pack_scene = cache(CaptionBuilder(Simulator(model)).pack_scene)
    preloaded = preload_bundles(
        choices, lam_values, lambda view, lam: pack_scene(parse_view(model, view, lam))
    )
    settings = serialize_settings(THEMES, preloaded)
    return PlayerSpec(choices, lam_values, select_initial_lam(model), FIGURE_SIZE, settings)
