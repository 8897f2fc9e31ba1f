"""The public `/render` endpoint."""

import asyncio
import hashlib
from collections.abc import Coroutine
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gradio as gr
from gradio.context import LocalContext
from gradio.utils import get_upload_folder

from smallfm.core.errors import SmallFMError
from smallfm.core.files import write_atomically
from smallfm.demo.steer_tab import SteerTab
from smallfm.scenes.scene import Scene

MAX_STORED_GIFS = 100
DISCONNECT_POLL_SECONDS = 0.1


def register_render_api(tab: SteerTab) -> None:
    """Add `/render` to the enclosing `gr.Blocks`."""
    # Gradio serves files inside its cache in place, and makes a permanent copy of any others.
    Path(get_upload_folder()).mkdir(parents=True, exist_ok=True)
    output_directory = TemporaryDirectory(prefix="smallfm-", dir=get_upload_folder())

    async def write_gif(label: Any, lam: Any, seed: Any) -> Path:
        label_index = tab.model.data.resolve_label(label)
        lam = None if lam is None else tab.model.validate_lam(lam)
        seed = int(seed) if isinstance(seed, float) and seed.is_integer() else seed
        gif = await tab.render_file(Scene(label_index, lam, seed=seed), "gif")
        path = Path(output_directory.name) / f"{hashlib.sha256(gif).hexdigest()[:24]}.gif"
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(gif)
        oldest_first = sorted(path.parent.iterdir(), key=lambda file: file.stat().st_mtime)
        for expired_path in oldest_first[:-MAX_STORED_GIFS]:
            expired_path.unlink()
        return path

    async def render(
        label: str | None = None, lam: float | None = None, seed: int = 0
    ) -> gr.FileData:
        """A GIF of noise flowing to a class. Null label: unconditional. Null λ: uncontrolled."""
        try:
            path = await _run_while_connected(write_gif(label, lam, seed))
        except SmallFMError as error:
            raise gr.Error(escape(str(error), quote=False), print_exception=False) from error
        return gr.FileData(path=str(path), mime_type="image/gif")

    gr.api(render, api_name="render", concurrency_limit=1)


async def _run_while_connected(coroutine: Coroutine[Any, Any, Path]) -> Path:
    """Cancel `coroutine` if the client disconnects. Gradio only clears the event's `alive` flag."""
    blocks, event_id = LocalContext.blocks.get(None), LocalContext.event_id.get(None)
    event = blocks._queue.event_ids_to_events.get(event_id) if blocks and event_id else None
    task = asyncio.create_task(coroutine)
    try:
        while event is None or event.alive:
            await asyncio.wait([task], timeout=DISCONNECT_POLL_SECONDS)
            if task.done():
                return task.result()
        raise SmallFMError("The client disconnected.")
    finally:
        task.cancel()
