"""The page's own endpoints: JSON in, streamed bytes out, cancelled if the client disconnects."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.validation import validate_int
from smallfm.demo.validation import validate_object
from smallfm.demo.work_queue import BusyError
from smallfm.player.bundles import pack_error
from smallfm.player.packing import PackedBundle

MAX_SLIDER_VALUES = 100
HEARTBEAT_SECONDS = 1.5  # lets the page distinguish a slow request from a lost one
HEADERS = {"content-type": "application/octet-stream", "x-accel-buffering": "no"}

type Handler = Callable[[dict[str, Any]], AsyncIterator[bytes]]
"""Yields at least one chunk of the response to a parsed request."""

type BundleGetter = Callable[[dict[str, Any], str, bool], Awaitable[PackedBundle]]
"""Returns the frame bundle for (view, slider_value, is_prefetch)."""


def create_route(name: str, handler: Handler, heartbeat: bool = False) -> Route:
    """POST /player/`name`. With `heartbeat`, blank lines are sent while `handler` runs."""
    return Route(f"/player/{name}", partial(_handle_request, handler, heartbeat), methods=["POST"])


def create_bundle_route(
    name: str, get_bundle: BundleGetter, prefetch_delay_seconds: float = 0
) -> Route:
    """A route that streams a view's frame bundles, as the player's `BundleSource` expects.

    The first slider value of a request is on screen. The others are prefetched, after the delay.
    """
    handler = partial(_stream_bundles, get_bundle, prefetch_delay_seconds)
    return create_route(name, handler, heartbeat=True)


async def _stream_bundles(
    get_bundle: BundleGetter, prefetch_delay_seconds: float, request: dict[str, Any]
) -> AsyncIterator[bytes]:
    """For each slider value, yield "<name> <blob>" for each new blob, then "<value> <root>"."""
    view, slider_values = validate_object("view", request.get("view")), request.get("stops")
    if not isinstance(slider_values, list) or not all(
        isinstance(value, str) and value.split() == [value] for value in slider_values
    ):
        raise SmallFMError(
            f"stops must be a list of values of λ, as strings, not {format_value(slider_values)}."
        )
    validate_int("The length of stops", len(slider_values), 1, MAX_SLIDER_VALUES)
    sent_names: set[str] = set()
    for index, slider_value in enumerate(slider_values):
        if index == 1:
            await asyncio.sleep(prefetch_delay_seconds)
        try:
            bundle = await get_bundle(view, slider_value, index > 0)
        except BusyError:
            raise
        except SmallFMError as error:
            bundle = pack_error(error)
        lines = (f"{key} {blob}\n" for key, blob in bundle.blobs.items() if key not in sent_names)
        yield f"{''.join(lines)}{slider_value} {bundle.root}\n".encode()
        sent_names.update(bundle.blobs)


async def _handle_request(handler: Handler, heartbeat: bool, request: Request) -> Response:
    """Wait for the first chunk before responding, so that an earlier error sets the status."""
    chunks = _run_handler(handler, await request.body(), heartbeat)
    first_chunk = asyncio.ensure_future(anext(chunks))
    disconnect = asyncio.ensure_future(request.receive())
    await asyncio.wait([first_chunk, disconnect], return_when=asyncio.FIRST_COMPLETED)
    disconnect.cancel()
    if first_chunk.cancel():  # still pending, so the client has disconnected
        return Response()
    try:
        first_chunk.result()
    except SmallFMError as error:
        return PlainTextResponse(str(error), 503 if isinstance(error, BusyError) else 422)

    async def iterate_body() -> AsyncIterator[bytes]:
        yield first_chunk.result()
        with suppress(SmallFMError):  # the page requests the missing bundles again
            async for chunk in chunks:
                yield chunk

    async def close_chunks() -> None:
        """Starlette leaves the generator suspended if the client disconnects between chunks."""
        await chunks.aclose()

    return StreamingResponse(
        iterate_body(), headers=HEADERS, background=BackgroundTask(close_chunks)
    )


async def _run_handler(handler: Handler, body: bytes, heartbeat: bool) -> AsyncGenerator[bytes]:
    """Yield the handler's chunks and any heartbeats. Closing the generator cancels the handler."""
    chunks, timeout = handler(_parse_request(body)), HEARTBEAT_SECONDS if heartbeat else None
    while True:
        next_chunk = asyncio.ensure_future(anext(chunks, None))
        try:
            while not (await asyncio.wait([next_chunk], timeout=timeout))[0]:
                yield b"\n"
        finally:
            next_chunk.cancel()
        if (chunk := next_chunk.result()) is None:
            return
        yield chunk


def _parse_request(body: bytes) -> dict[str, Any]:
    try:
        request = json.loads(body)
    except ValueError, RecursionError:
        request = body
    return validate_object("The request body", request)
