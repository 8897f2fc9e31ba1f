"""What a figure's bytes depend on, apart from its scene and its model."""

import os
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager

from smallfm.core.files import hash_file

LIBRARIES = ("torch", "numpy", "matplotlib", "pillow", "imageio", "imageio-ffmpeg", "jinja2")
SOURCE_SUFFIXES = (".py", ".js", ".css", ".html")


def describe_environment() -> dict[str, Any]:
    """smallfm's source, library versions, fonts and matplotlib's settings, as JSON values."""
    sources = sorted(Path(__file__).parents[1].rglob("*"))
    font_paths = sorted({font.fname for font in font_manager.fontManager.ttflist})
    # Reading "backend" would import pyplot, and no figure is drawn through it.
    setting_names = [name for name in matplotlib.rcParams if name != "backend"]
    return {
        "source": [hash_file(path) for path in sources if path.suffix in SOURCE_SUFFIXES],
        "python": sys.version,
        "libraries": [_get_version(name) for name in LIBRARIES],
        "ffmpeg": os.environ.get("IMAGEIO_FFMPEG_EXE"),
        "fonts": [(path, _get_font_stats(path)) for path in font_paths],
        "matplotlib": {name: repr(matplotlib.rcParams[name]) for name in setting_names},
    }


def _get_version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _get_font_stats(path: str) -> tuple[int, int] | None:
    """Size and modification time, since a system's fonts can be gigabytes to hash."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
