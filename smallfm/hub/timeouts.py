"""Timeouts for the Hub client's API requests, which have none by default."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

lazy from huggingface_hub import constants, get_session

UPLOAD_TIMEOUT_FACTOR = 30  # the Hub responds to a commit only after processing it


@contextmanager
def apply_request_timeouts() -> Iterator[None]:
    """Within the block, set a timeout on each request of the Hub client that has none.

    Most client methods take no `timeout`, and pass None explicitly, so only a hook can set it.
    """
    hooks = get_session().event_hooks["request"]
    hooks.append(_set_default_timeout)
    try:
        yield
    finally:
        hooks.remove(_set_default_timeout)


def _set_default_timeout(request: Any) -> None:
    seconds = min(constants.HF_HUB_ETAG_TIMEOUT, constants.HF_HUB_DOWNLOAD_TIMEOUT)
    if request.method not in ("GET", "HEAD"):
        seconds *= UPLOAD_TIMEOUT_FACTOR
    timeouts = request.extensions["timeout"]
    request.extensions["timeout"] = {phase: value or seconds for phase, value in timeouts.items()}
