"""Cooperative cancellation: long loops call `raise_if_cancelled` at each step."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from threading import Event

_checkpoint: ContextVar[Callable[[], None] | None] = ContextVar("checkpoint", default=None)


class Cancelled(BaseException):
    """Not an `Exception`, so that no error handler reports it or caches it as a result."""


def raise_if_cancelled() -> None:
    """Raise a `BaseException` if the current job was cancelled. Outside a job, do nothing.

    The server may also pause the job here, so do not hold a shared lock across this call.
    """
    if (checkpoint := _checkpoint.get()) is not None:
        checkpoint()


def get_checkpoint() -> Callable[[], None] | None:
    """Return the function that `raise_if_cancelled` calls in this context, if any."""
    return _checkpoint.get()


@contextmanager
def use_checkpoint(checkpoint: Callable[[], None]) -> Iterator[None]:
    """Make `raise_if_cancelled` call `checkpoint` inside the block."""
    token = _checkpoint.set(checkpoint)
    try:
        yield
    finally:
        _checkpoint.reset(token)


def cancel_on(event: Event) -> AbstractContextManager[None]:
    """Make `raise_if_cancelled` raise `Cancelled` inside the block, once `event` is set."""

    def check_event() -> None:
        if event.is_set():
            raise Cancelled

    return use_checkpoint(check_event)
