"""Numbered PNG frames. A checksum in each identifies it as smallfm's, and so as replaceable."""

import os
import re
import zlib
from pathlib import Path

import imageio.v3 as iio
from PIL.PngImagePlugin import PngInfo

from smallfm.core.files import replace_files_atomically
from smallfm.render.painter import Painter, Pixels
from smallfm.scenes.scene import MAX_FRAMES

FRAME_NUMBER_PATTERN = re.compile(r"%(0\d)?d(?![a-z])")
CHECKSUM_KEY = "smallfm frame"


def write_frames(painter: Painter, pattern: Path) -> None:
    """Write frames numbered from 0, and remove all earlier frames with this `pattern`."""
    names = list_frame_names(pattern, painter.scene.frames)
    frames = painter.iterate_frames(painter.compute_frame_times())

    def list_owned(directory: Path) -> list[str]:
        candidates = list_frame_names(pattern, MAX_FRAMES)
        return [name for name in candidates if _is_unmodified_frame(directory / name)]

    with replace_files_atomically(pattern.parent, list_owned, names, job=pattern.name) as staging:
        for name, pixels in zip(names, frames, strict=True):
            image, info = pixels[..., :3], PngInfo()
            info.add_text(CHECKSUM_KEY, _compute_checksum(image, name))
            png = iio.imwrite("<bytes>", image, extension=".png", pnginfo=info, compress_level=1)
            (staging / name).write_bytes(png)


def list_frame_names(pattern: Path, frame_count: int) -> list[str]:
    def format_name(index: int) -> str:
        return FRAME_NUMBER_PATTERN.sub(lambda match: match[0] % index, pattern.name)

    return list(map(format_name, range(frame_count)))


def _is_unmodified_frame(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with iio.imopen(path, "r", plugin="pillow") as image:
            checksum = image.metadata().get(CHECKSUM_KEY)
            return checksum is not None and checksum == _compute_checksum(image.read(), path.name)
    except OSError, SyntaxError, ValueError:  # Pillow raises these for a file that is not an image.
        return False


def _compute_checksum(image: Pixels, name: str) -> str:
    """Includes `name`, so that a renamed frame counts as the user's file."""
    return f"{zlib.crc32(image.tobytes() + os.fsencode(name)):08x}"
