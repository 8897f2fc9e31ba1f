"""The "Your own" tab: a visitor's own points, reward and preferences."""

import json
from collections.abc import AsyncIterator
from typing import Any

from starlette.routing import Route

from smallfm.core.caching import LRUCache
from smallfm.core.types import LAM_RANGE, VIEW_HALF_WIDTH
from smallfm.data.shapes import MAX_LETTERS
from smallfm.demo import sketches
from smallfm.demo.routes import create_bundle_route, create_route
from smallfm.demo.sketch_archive import create_archive
from smallfm.demo.sketch_frames import FrameRequest
from smallfm.demo.sketch_reward import MAX_BUMPS, MAX_CHOICES
from smallfm.demo.work_queue import WorkQueues
from smallfm.player.assets import render_template
from smallfm.player.form import PreloadedBundles, serialize_settings
from smallfm.player.packing import PackedBundle
from smallfm.player.slider import UNCONTROLLED, list_values_between
from smallfm.player.views import FIGURE_SIZE
from smallfm.scenes.theme import CLASS_COLOURS, THEMES

BUNDLE_CACHE_SIZE = 300
PREFETCH_DELAY_SECONDS = 0.5  # a visitor who is still editing cancels the request within it


class SketchTab:
    """Holds no visitor's state, only recent frame bundles, keyed by their contents."""

    title = "Your own"
    script_function = "startSketchTab"

    def __init__(self, queues: WorkQueues) -> None:
        self._queues = queues
        self._bundle_cache = LRUCache(BUNDLE_CACHE_SIZE)

    def create_routes(self) -> list[Route]:
        return [
            create_bundle_route("own-slides", self._get_bundle, PREFETCH_DELAY_SECONDS),
            create_route("own-shape", self._serve_source_description),
            create_route("own-bundle", self._serve_archive),
        ]

    def render_html(self) -> str:
        config = {
            "viewHalfWidth": VIEW_HALF_WIDTH,
            "penColours": dict(zip(sketches.PENS, CLASS_COLOURS, strict=False)),
            "maxUploadBytes": sketches.MAX_UPLOAD_BYTES,
            "maxBumps": MAX_BUMPS,
            "maxChoices": MAX_CHOICES,
            "maxStrokes": sketches.MAX_STROKES,
            "maxStrokePoints": sketches.MAX_STROKE_POINTS,
        }
        return render_template(
            "demo/sketch_tab.html",
            settings=serialize_settings(THEMES, PreloadedBundles(), follows_host_theme=True),
            config=config,
            size=FIGURE_SIZE,
            lam_values=[*list_values_between(*LAM_RANGE), UNCONTROLLED],
            max_letters=MAX_LETTERS,
        )

    async def _get_bundle(
        self, view: dict[str, Any], slider_value: str, is_prefetch: bool
    ) -> PackedBundle:
        request = FrameRequest.from_view(view, slider_value)
        queue = self._queues.sketch_prefetch if is_prefetch else self._queues.interactive
        return await queue.run_cached(self._bundle_cache, request, request.pack_bundle)

    async def _serve_source_description(self, source: dict[str, Any]) -> AsyncIterator[bytes]:
        # A word or a stroke must not wait for another visitor's table.
        queue = self._queues.tables if "table" in source else self._queues.interactive
        yield json.dumps(await queue.run(sketches.describe_source, source)).encode()

    async def _serve_archive(self, request: dict[str, Any]) -> AsyncIterator[bytes]:
        yield await self._queues.tables.run(create_archive, request)
