"""The "Images" tab: an image model's samples, uncontrolled and controlled."""

from functools import partial
from typing import Any

from starlette.routing import Route

from smallfm.core.caching import LRUCache
from smallfm.demo.routes import create_bundle_route
from smallfm.demo.work_queue import WorkQueues
from smallfm.model.model import Model
from smallfm.player.assets import render_template
from smallfm.player.form import PreloadedBundles
from smallfm.player.images import create_image_player, pack_image_scene, parse_image_view
from smallfm.player.packing import PackedBundle
from smallfm.scenes.simulator import Simulator

BUNDLE_CACHE_SIZE = 600


class ImagesTab:
    title = "Images"
    script_function = "startImagesTab"

    def __init__(self, model: Model, queues: WorkQueues) -> None:
        self._model, self._queues = model, queues
        self._simulator = Simulator(model)
        self._bundle_cache = LRUCache(BUNDLE_CACHE_SIZE)

    def create_routes(self) -> list[Route]:
        return [create_bundle_route("images", self._get_bundle)]

    def render_html(self) -> str:
        player = create_image_player(self._model, PreloadedBundles(), follows_host_theme=True)
        return render_template("demo/images_tab.html", player=player)

    async def _get_bundle(
        self, view: dict[str, Any], slider_value: str, is_prefetch: bool
    ) -> PackedBundle:
        scene = parse_image_view(self._model, view, slider_value)
        queue = self._queues.prefetch if is_prefetch else self._queues.interactive
        pack = partial(pack_image_scene, self._simulator, scene)
        return await queue.run_cached(self._bundle_cache, scene, pack)
