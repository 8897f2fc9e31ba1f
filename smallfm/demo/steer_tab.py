"""The "Steer the flow" tab: the served model's samples, for a selected class and λ."""

from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from starlette.routing import Route

from smallfm.core.caching import LRUCache
from smallfm.core.validation import MAX_SEED, validate_choice
from smallfm.demo.code_snippets import format_code_snippets
from smallfm.demo.routes import create_bundle_route, create_route
from smallfm.demo.validation import validate_object
from smallfm.demo.work_queue import WorkQueues
from smallfm.model.model import Model
from smallfm.player import views
from smallfm.player.assets import render_template
from smallfm.player.captions import CaptionBuilder
from smallfm.player.form import Choice, PreloadedBundles, serialize_settings
from smallfm.player.packing import PackedBundle
from smallfm.player.slider import list_lam_values, select_initial_lam
from smallfm.render import encode
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import Simulator
from smallfm.scenes.theme import THEMES

BUNDLE_CACHE_SIZE = 1_500
RUN_CACHE_SIZE = 64
FILE_CACHE_SIZE = 24
DOWNLOAD_FORMATS = ("gif", "mp4", "png", "pdf", "svg")
INITIAL_TEMPERATURE_INDEX = 3


class SteerTab:
    """Renders one model for all visitors, and caches recent runs, frame bundles and files."""

    title = "Steer the flow"
    script_function = "startSteerTab"

    def __init__(self, model: Model, queues: WorkQueues) -> None:
        self.model, self._queues = model, queues
        self._simulator = Simulator(model, RUN_CACHE_SIZE)
        self._captions = CaptionBuilder(self._simulator)
        self._bundle_cache = LRUCache(BUNDLE_CACHE_SIZE)
        self._file_cache = LRUCache(FILE_CACHE_SIZE)

    def create_routes(self) -> list[Route]:
        return [
            create_bundle_route("slides", self._get_bundle),
            create_route("file", self._serve_download),
        ]

    def render_html(self) -> str:
        """The first frame bundle is embedded, so that the animation starts before any request."""
        model, preloaded = self.model, PreloadedBundles()
        initial_lam, temperatures = select_initial_lam(model), views.list_temperatures(model)
        main_choices, advanced_choices = views.list_choices(model), self._list_advanced_choices()
        view = {choice.name: choice.value for choice in (*main_choices, *advanced_choices)}
        view["temperature"] = temperatures[min(INITIAL_TEMPERATURE_INDEX, len(temperatures) - 1)]
        view |= {"seed": "0", "trails": "false"}
        bundle = self.pack_bundle(views.parse_view(model, view, initial_lam))
        preloaded.add(view, initial_lam, bundle)
        return render_template(
            "demo/steer_tab.html",
            settings=serialize_settings(THEMES, preloaded, follows_host_theme=True),
            size=views.FIGURE_SIZE,
            main_choices=main_choices,
            advanced_choices=advanced_choices,
            lam_values=list_lam_values(model),
            initial_lam=initial_lam,
            temperatures=temperatures,
            view=view,
            max_seed=MAX_SEED,
            formats=[
                name for name in DOWNLOAD_FORMATS if name != "mp4" or find_spec("imageio_ffmpeg")
            ],
        )

    def pack_bundle(self, scene: Scene) -> PackedBundle:
        snippets = format_code_snippets(scene, self.model.source)
        return self._captions.pack_scene(scene, snippets=snippets)

    async def render_file(self, scene: Scene, extension: str) -> bytes:
        """Return the file that `smallfm render` would write for `scene`."""

        def render_to_bytes() -> bytes:
            with TemporaryDirectory() as directory:
                path = Path(directory) / f"smallfm.{extension}"
                encode.validate_output(self._simulator, scene, path)
                encode.write_scene(self._simulator, scene, path)
                return path.read_bytes()

        key = scene, extension
        return await self._queues.files.run_cached(self._file_cache, key, render_to_bytes)

    async def _get_bundle(
        self, view: dict[str, Any], slider_value: str, is_prefetch: bool
    ) -> PackedBundle:
        scene = views.parse_view(self.model, view, slider_value)
        queue = self._queues.prefetch if is_prefetch else self._queues.interactive
        return await queue.run_cached(self._bundle_cache, scene, partial(self.pack_bundle, scene))

    async def _serve_download(self, request: dict[str, Any]) -> AsyncIterator[bytes]:
        view = validate_object("view", request.get("view"))
        scene = views.parse_view(self.model, view, request.get("stop"))
        scene = replace(scene, theme=request.get("theme", "light"), time=request.get("time", 1.0))
        extension = validate_choice("format", request.get("format"), DOWNLOAD_FORMATS)
        yield await self.render_file(scene, extension)

    def _list_advanced_choices(self) -> list[Choice]:
        network = self.model.value_network
        backgrounds = {"reward": "reward", "value": "value function", "none": "none"}
        # Only a network conditioned on λ gives V at every slider value.
        if not (network and network.method.has_value and network.method.takes_lam):
            del backgrounds["value"]
        if self.model.data.space.needs_projection:
            backgrounds = {"reward": "none"}  # a projection has no background
        arrows = {"parts": "flow and wind", "total": "their total", "none": "none"}
        return [
            Choice("arrows", "Arrows", arrows, "parts"),
            Choice("background", "Background", backgrounds, "reward"),
            Choice("compare", "Compare with", views.list_comparisons(self.model), "pair"),
        ]
