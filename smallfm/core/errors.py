"""The exception for errors that a user can correct, and helpers that format its messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

MAX_VALUE_LENGTH = 60


class SmallFMError(ValueError):
    """Invalid input or an unusable model. The message names the cause and the allowed values.

    `key` is the name of the invalid setting, if known.
    """

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


@contextmanager
def attach_error_key(key: str) -> Iterator[None]:
    """Set `error.key` to `key` on any `SmallFMError` raised in the block that has no key yet."""
    try:
        yield
    except SmallFMError as error:
        error.key = error.key or key
        raise


def format_value(value: object) -> str:
    """Return `repr(value)` on one line, truncated to `MAX_VALUE_LENGTH` characters."""
    text = " ".join(repr(value).split())
    return text if len(text) <= MAX_VALUE_LENGTH else text[: MAX_VALUE_LENGTH - 3] + "..."


def get_first_line(error: BaseException) -> str:
    """Return the first line of the error's message, or its type name if the message is empty."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def format_validation_error(error: Any) -> str:
    """Return the location and message of the first error in a pydantic `ValidationError`."""
    details = error.errors()[0]
    location = ".".join(map(str, details["loc"]))
    message = details["msg"].removeprefix("Value error, ")
    return f"{location}: {message}" if location else message
