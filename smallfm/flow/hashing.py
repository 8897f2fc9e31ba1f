"""Cache keys for flows."""

from typing import Any

from smallfm.flow.closed_form import PointFlow
from smallfm.networks.base import Network


def hash_flow(flow: Any) -> str | None:
    """A hash of all that defines `flow`. It is None for a user's callable, which may change."""
    if isinstance(flow, Network):
        return flow.get_content_hash()
    if type(flow) is PointFlow:
        return f"{flow.data.compute_fingerprint()} {flow.blur!r}"
    return None
