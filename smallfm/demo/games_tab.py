"""The "Monkey and lottery" tab: tabular soft optimality at a temperature α."""

import io
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from starlette.routing import Route

from smallfm.core.caching import LRUCache
from smallfm.core.validation import validate_choice, validate_float
from smallfm.demo.routes import create_route
from smallfm.demo.work_queue import WorkQueues
from smallfm.player.assets import render_template
from smallfm.player.slider import list_values_between
from smallfm.render import games
from smallfm.scenes.theme import THEMES

FIGURE_SIZES = {"wide": (1650, 720), "tall": (840, 1080)}
FIGURE_CACHE_SIZE = 128  # every slider value, in both themes and both sizes


class GamesTab:
    title = "Monkey and lottery"
    script_function = "startGamesTab"

    def __init__(self, queues: WorkQueues) -> None:
        self._queues = queues
        self._figure_cache = LRUCache(FIGURE_CACHE_SIZE)

    def create_routes(self) -> list[Route]:
        return [create_route("games", self._serve_figure)]

    def render_html(self) -> str:
        cost, prize, win_probability = games.get_lottery_terms()
        terms = {
            "cost": cost,
            "prize": prize,
            "tickets_per_win": 1 / win_probability,
            "expected_loss": cost - win_probability * prize,
        }
        return render_template(
            "demo/games_tab.html",
            temperatures=list_values_between(*games.ALPHA_RANGE),
            **{name: f"{value:g}" for name, value in terms.items()},
        )

    async def _serve_figure(self, request: dict[str, Any]) -> AsyncIterator[bytes]:
        arguments = (
            validate_float("alpha", request.get("alpha"), *games.ALPHA_RANGE),
            validate_choice("theme", request.get("theme"), THEMES),
            validate_choice("shape", request.get("shape"), FIGURE_SIZES),
        )
        render = partial(_render_png, *arguments)
        yield await self._queues.games.run_cached(self._figure_cache, arguments, render)


def _render_png(alpha: float, theme: str, shape: str) -> bytes:
    buffer = io.BytesIO()
    image = games.render_games(alpha, THEMES[theme], FIGURE_SIZES[shape])
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
