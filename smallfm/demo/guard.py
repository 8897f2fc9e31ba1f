"""ASGI middleware that rejects oversized requests, and those that name a file."""

import json
from typing import Any

from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_REQUEST_BYTES = 8 * 2**20


class RequestGuard:
    """Gradio fetches a file that an argument names before any handler can validate it."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self.app(scope, receive, send)
        if (body := await _read_bounded_body(Request(scope, receive))) is None:
            message = f"The request body must be at most {MAX_REQUEST_BYTES // 2**20} MB."
            return await PlainTextResponse(message, 413)(scope, receive, send)
        if _has_path_key(body):
            message = "This page takes no paths or URLs."
            return await PlainTextResponse(message, 422)(scope, receive, send)
        pending_messages = [{"type": "http.request", "body": body}]

        async def replay_body() -> Message:
            return pending_messages.pop() if pending_messages else await receive()

        await self.app(scope, replay_body, send)


async def _read_bounded_body(request: Request) -> bytes | None:
    """Return the body, or None as soon as it is known to exceed `MAX_REQUEST_BYTES`."""
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            return None
    return bytes(body)


def _has_path_key(body: bytes) -> bool:
    """Whether `body` is JSON with the key "path" at any depth."""
    keys: set[str] = set()

    def collect_keys(json_object: dict[str, Any]) -> None:
        keys.update(json_object)

    try:
        json.loads(body, object_hook=collect_keys)
    except ValueError, RecursionError:
        return False
    return "path" in keys
