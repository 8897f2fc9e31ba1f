"""Classify the text of one cell, and normalize names."""

import re
import unicodedata
from collections.abc import Iterable

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
GROUP_SPACE = r"[ \xa0\u202f'’](?<=\d.)(?=\d{3}\b)"  # as in 1 250 and 1'250
NUMBER = re.compile(
    r"(?i)(?!\d+\.\d\d?\.\d)"  # not a date such as 01.11.2023
    rf"[-+−]?([.,]?\d([\d.]|,\d|{GROUP_SPACE})*(e[-+]?\d+)?|inf(inity)?)"
)
DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d\d|\d+:\d\d|(\d+[- ])?[A-Z][a-z]{2,8}[- ]\d+(, \d+)?$")
# A number, with or without a unit, or a date.
QUANTITY = re.compile(rf"(?:\W*\d|{DATE.pattern}).*")
# Joiners are not listed, since they change the spelling of Persian and of emoji.
INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u2060\ufeff]")


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def count_matches(pattern: re.Pattern[str], cells: Iterable[str]) -> int:
    return sum(bool(pattern.fullmatch(cell)) for cell in cells)


def normalize_text(text: str) -> str:
    """Compose Unicode (NFC), drop invisible characters, and collapse whitespace to one space."""
    return unicodedata.normalize("NFC", " ".join(INVISIBLE.sub("", text).split()))


def fold_name(name: str) -> str:
    """Return a key that ignores case, spacing, underscores and Unicode form."""
    return normalize_text(re.sub("[_#]", " ", name).casefold())
