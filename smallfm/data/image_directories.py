"""Read image files in a directory, or in its subdirectories, which are then the classes."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from smallfm.core.errors import SmallFMError, get_first_line
from smallfm.data.formatting import format_truncated_list
from smallfm.data.image_batch import (
    MAX_IMAGES,
    MAX_SIDE,
    RawImageDataset,
    check_count,
    stack_images,
)
from smallfm.data.image_layouts import RelativePath, resolve_layout
from smallfm.data.labels import encode_labels
from smallfm.data.pixel_ranges import PixelRange, select_pixel_range

FORMATS = "png jpg jpeg jfif webp avif gif bmp tif tiff ppm pgm"
SUFFIXES = {f".{name}" for name in FORMATS.split()}
MAX_FILES = 5 * MAX_IMAGES  # allows for other splits, captions and hidden metadata files
MAX_PIXELS = 80_000_000
EXIF_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# The first letters of Pillow's modes with more than 8 bits: integer and float.
HIGH_DEPTH_MODES = ("I", "F")


def read_directory(directory: Path) -> RawImageDataset:
    """Read every image under `directory`. Of a dataset with splits, only the training split."""
    files = sorted(islice(_iterate_files(directory), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise SmallFMError(
            f"{directory} has more than {MAX_FILES:,} files. The limit is {MAX_IMAGES:,} images."
        )
    if not (images := [file for file in files if _is_image(file)]):
        raise SmallFMError(
            f"{directory} has no images. These formats are read: {FORMATS}."
            " For an .npz or an IDX file, give the file's own path."
        )
    images, labels, held_out = resolve_layout(directory, images)
    check_count(len(images), str(directory))
    encode_labels(labels, len(images))  # rejects too many classes before any image is opened
    notes = []
    if held_out:
        parents = format_truncated_list(sorted({"/".join(file[:-1]) for file in held_out}))
        notes.append(f"Read only the training split, and skipped the images in {parents}.")
    if skipped := ["/".join(file) for file in sorted(set(files).difference(images, held_out))]:
        noun = "file" if len(skipped) == 1 else "files"
        notes.append(f"Skipped {len(skipped):,} other {noun}: {format_truncated_list(skipped)}.")
    pixels, conversion_notes = _read_files(
        [directory.joinpath(*file) for file in images], directory
    )
    return RawImageDataset(pixels, labels, notes + conversion_notes)


def _is_image(file: RelativePath) -> bool:
    is_hidden = any(name.startswith(".") or name in ("__MACOSX", "@eaDir") for name in file)
    return Path(file[-1]).suffix.lower() in SUFFIXES and not is_hidden


def _iterate_files(directory: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[RelativePath]:
    """Each file's path from `directory`. Symbolic links are followed, unless they form a cycle."""
    if (resolved := directory.resolve()) in ancestors:
        return
    for path in directory.iterdir():
        if not path.is_dir():
            yield (path.name,)
        elif not path.name.startswith("."):
            yield from ((path.name, *file) for file in _iterate_files(path, (*ancestors, resolved)))


def _read_files(paths: list[Path], directory: Path) -> tuple[np.ndarray, list[str]]:
    sizes, modes = zip(*map(_read_header, paths), strict=True)
    ranges = {}
    for mode_prefix in HIGH_DEPTH_MODES:
        group = (path for path, mode in zip(paths, modes, strict=True) if mode[0] == mode_prefix)
        if extrema := [value for path in group for value in _read_extrema(path)]:
            is_integer = mode_prefix == "I"
            ranges[mode_prefix] = select_pixel_range(
                min(extrema), max(extrema), is_integer, str(directory)
            )
    pixels, notes = stack_images((_decode_image(path, ranges) for path in paths), np.array(sizes))
    return pixels, [*map(str, ranges.values()), *notes]


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise SmallFMError(f"The image {path} has more than {MAX_PIXELS:,} pixels.") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error) as error:
        is_unknown = isinstance(error, UnidentifiedImageError)
        cause = "its format is unknown" if is_unknown else get_first_line(error).rstrip(".")
        raise SmallFMError(f"The image {path} is broken: {cause}. Repair or remove it.") from error


def _read_header(path: Path) -> tuple[tuple[int, int], str]:
    """The upright (w, h), and Pillow's mode."""
    with _open_image(path) as image:
        # A PNG's own getexif would decode it. A TIFF's size is upright already.
        tags = Image.Image.getexif(image)
        if image.format != "TIFF" and tags.get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
            return (image.height, image.width), image.mode
        return image.size, image.mode


def _read_extrema(path: Path) -> tuple[float, float]:
    with _open_image(path) as image:
        values = np.asarray(image)
    low, high = float(values.min()), float(values.max())
    if not math.isfinite(high - low):
        raise SmallFMError(f"The image {path} holds NaN or infinity. Replace those values.")
    return low, high


def _decode_image(path: Path, ranges: dict[str, PixelRange]) -> Image.Image:
    """The first frame, upright, as 8-bit RGBA. `ranges` is keyed by HIGH_DEPTH_MODES."""
    with _open_image(path) as image:
        image.draft(None, (2 * MAX_SIDE, 2 * MAX_SIDE))  # a JPEG decodes far faster when small
        image.load()  # applies a TIFF's orientation, and removes the tag
        tags = image.getexif()
        if pixel_range := ranges.get(image.mode[0]):
            pixels = pixel_range.convert_to_bytes(np.asarray(image))
            # Pillow applies TIFF's WhiteIsZero only up to 8 bits.
            is_inverted = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
            image = Image.fromarray(255 - pixels if is_inverted else pixels)
        # ImageOps.exif_transpose also serializes the other tags, and fails on a malformed one.
        if (orientation := tags.get(ExifTags.Base.Orientation)) in EXIF_TRANSPOSITIONS:
            image = image.transpose(EXIF_TRANSPOSITIONS[orientation])
        return image.convert("RGBA")
