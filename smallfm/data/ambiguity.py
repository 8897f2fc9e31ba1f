"""The error for a table that has more than one valid interpretation."""

import shlex
from collections.abc import Iterable
from typing import Any

from smallfm.core.errors import SmallFMError

MAX_LISTED_CHOICES = 40


class AmbiguousTableError(SmallFMError):
    """The option `key` selects the interpretation. `choices` holds (value, description) pairs.

    `question` is the message without the command-line options.
    """

    key: str

    def __init__(self, question: str, key: str, choices: Iterable[tuple[Any, str]]) -> None:
        self.question = question
        self.choices = list(choices)
        options = [
            f"--{key} {_format_argument(value)} ({description})"
            for value, description in self.choices[:MAX_LISTED_CHOICES]
        ]
        if len(self.choices) > MAX_LISTED_CHOICES:
            options.append("...")
        super().__init__(f"{question} Choose with {' or '.join(options)}.", key)

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call the constructor with the message alone.
        return type(self), (self.question, self.key, self.choices)


def _format_argument(value: Any) -> str:
    return shlex.quote(",".join(value) if isinstance(value, list) else str(value))
