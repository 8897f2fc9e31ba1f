"""Find installed fonts that have glyphs for a text."""

from functools import lru_cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

DEFAULT_FAMILY = "DejaVu Sans"  # bundled with matplotlib, so figures are the same everywhere


def select_font_families(text: str) -> list[str]:
    """Return DEFAULT_FAMILY, followed by the fallback families that `text` requires."""
    fallbacks = (find_font_family(character) for character in text if not character.isascii())
    return list(dict.fromkeys([DEFAULT_FAMILY, *filter(None, fallbacks)]))


@lru_cache(4096)
def find_font_family(character: str) -> str | None:
    """Return an installed family that has a glyph for `character`, or None."""
    fonts = sorted(
        font_manager.fontManager.ttflist,
        key=lambda font: (font.name != DEFAULT_FAMILY, font.name, font.fname),
    )
    for font in fonts:
        is_usable = font.style == "normal" and "Last Resort" not in font.name
        if is_usable and FT2Font(font.fname).get_char_index(ord(character)):
            return font.name
    return None
