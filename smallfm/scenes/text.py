"""Text outlines and widths, in units of the font size. Text is never parsed as mathtext."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from smallfm.data.fonts import select_font_families

MAX_CHARACTERS_PER_EM = 2.5


def measure_text_width(text: str) -> float:
    return sum(advance for _, advance in get_text_outlines(text))


def truncate_text(text: str, max_width: float) -> str:
    """`text` on one line, with an ellipsis in its middle if it is wider than `max_width`."""
    text = "".join(character if character.isprintable() else " " for character in text)
    length, truncated = min(len(text), round(MAX_CHARACTERS_PER_EM * max_width)), text
    while measure_text_width(truncated) > max_width and length > 2:
        length -= 1
        truncated = f"{text[: (length + 1) // 2]}…{text[len(text) - length // 2 :]}"
    return truncated


def get_text_outlines(text: str) -> list[tuple[Any, float]]:
    """(outline, advance) pairs. Digits change between frames, so each is cached separately."""
    return [_create_outline(segment) for segment in re.findall(r"\d|\D+", text or " ")]


@lru_cache(2048)
def _create_outline(text: str) -> tuple[Path, float]:
    """The outline and the advance width of `text` at font size 1."""
    families = select_font_families(text)
    font = FontProperties(family=families, style="normal", weight="normal", size=1)
    vertices, codes = text_to_path.get_text_path(font, text, ismath=False)
    outline = np.reshape(vertices, (-1, 2)) / text_to_path.FONT_SCALE
    # The delimiters make leading and trailing spaces count.
    delimited_width, delimiter_width = (
        text_to_path.get_text_width_height_descent(f"|{inner}|", font, ismath=False)[0]
        for inner in (text, "")
    )
    path = Path(np.vstack([[0, 0], outline]), [Path.MOVETO, *codes])
    return path, delimited_width - delimiter_width
