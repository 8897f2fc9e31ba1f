"""Lists of rows and files for notes and error messages."""

from typing import Any

MAX_LISTED_ITEMS = 10


def format_truncated_list(items: Any) -> str:
    """Join the first MAX_LISTED_ITEMS of a sequence or array, with the total if there are more."""
    text = ", ".join(map(str, items[:MAX_LISTED_ITEMS]))
    return f"{text}, ... ({len(items):,} in all)" if len(items) > MAX_LISTED_ITEMS else text
