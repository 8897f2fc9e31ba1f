"""Read images that are stored as one array: MNIST's IDX files, and NumPy's .npz."""

import gzip
import math
import re
import struct
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image

from smallfm.core.errors import SmallFMError, get_first_line
from smallfm.data.image_batch import MAX_SIDE, RawImageDataset, check_count, stack_images
from smallfm.data.pixel_ranges import MIN_BYTE_WHITE, select_pixel_range

MAX_BYTES = 2**31
MAX_CHANNELS = 4
IDX_IMAGES = re.compile(r"images[-.]idx3[-.]ubyte", re.IGNORECASE)
IDX_LABELS = re.compile(r"labels[-.]idx1[-.]ubyte", re.IGNORECASE)
PIXEL_KEYS = ("x_train", "train_x", "train_images", "images", "imgs", "x", "data", "arr_0")
LABEL_KEYS = ("y_train", "train_y", "train_labels", "labels", "y", "targets", "target", "arr_1")
FASHION_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
# The first training and test labels identify Fashion-MNIST, whose names and headers are MNIST's.
FASHION_PREFIXES = ([9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9], [9, 2, 1, 1, 6, 1, 4, 6, 5, 7, 4, 5])


def find_training_file(directory: Path) -> Path | None:
    """The IDX file of training images in `directory`, if it has one."""
    files = [file for file in _list_idx_files(directory) if IDX_IMAGES.search(file.name)]
    files = [file for file in files if "train" in file.name.lower()] or files
    if len({file.name.removesuffix(".gz") for file in files}) > 1:
        names = ", ".join(file.name for file in files)
        raise SmallFMError(f"{directory} has several sets of images. Give one of them: {names}.")
    return files[0] if files else None


def read_file(path: Path) -> RawImageDataset:
    """Read an .npz, or an IDX file with the labels file beside it."""
    try:
        read_arrays = _read_npz if zipfile.is_zipfile(path) else _read_idx_pair
        pixels, labels, notes = read_arrays(path)
    except SmallFMError:
        raise
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise SmallFMError(f"{path.name} cannot be read: {get_first_line(error)}") from error
    check_count(len(pixels), path.name)
    if labels is not None and labels.shape != (len(pixels),):
        raise SmallFMError(
            f"{path.name} has {len(pixels):,} images, and labels of shape {labels.shape}."
            " Save one label, or one one-hot row, for each image."
        )
    pixels, range_notes = _convert_to_bytes(pixels, path.name)
    notes += range_notes
    if max(pixels.shape[1:3]) > MAX_SIDE or pixels.shape[3] in (2, 4):
        sizes = np.tile(pixels.shape[2:0:-1], (len(pixels), 1))
        rows = pixels[..., 0] if pixels.shape[3] == 1 else pixels
        pixels, conversion_notes = stack_images(map(Image.fromarray, rows), sizes)
        notes += conversion_notes
    label_list = [] if labels is None else labels.tolist()
    has_fashion_labels = label_list[:12] in FASHION_PREFIXES and set(label_list) <= set(range(10))
    if has_fashion_labels and pixels.shape[1:] == (28, 28, 1):
        return RawImageDataset(pixels, labels, notes, "Fashion-MNIST", FASHION_CLASSES)
    return RawImageDataset(pixels, labels, notes)


def _list_idx_files(directory: Path) -> list[Path]:
    named = (file for file in directory.glob("[!.]*") if "ubyte" in file.name.lower())
    return sorted(file for file in named if file.is_file())


def _read_idx_pair(path: Path) -> tuple[np.ndarray, np.ndarray | None, list[str]]:
    pixels, split = _read_idx(path, 3)[..., None], IDX_IMAGES.split(path.name)[0]
    notes = []
    if path.name.lower().startswith("emnist"):
        pixels = pixels.swapaxes(1, 2)
        notes.append("Transposed the images, because EMNIST stores them by column.")
    for file in _list_idx_files(path.parent):
        if IDX_LABELS.split(file.name)[0] == split and file != path:
            return pixels, _read_idx(file, 1), notes
    notes.append(f"There is no {split}labels-idx1-ubyte beside {path.name}, so no classes.")
    return pixels, None, notes


def _read_idx(path: Path, ndim: int) -> np.ndarray:
    """Two zeros, a type, the number of axes, their big-endian lengths, and then the bytes."""
    with path.open("rb") as stored:
        # Test the magic number, because browsers may decompress a download and keep its suffix.
        file = gzip.GzipFile(fileobj=stored) if stored.peek(2).startswith(b"\x1f\x8b") else stored
        header = file.read(4 + 4 * ndim)
        if len(header) < 4 + 4 * ndim or header[:4] != bytes([0, 0, 8, ndim]):
            raise SmallFMError(
                f"{path.name} is not an IDX file of {'labels' if ndim == 1 else 'images'}."
                " Give a directory of images, an .npz, or a file like train-images-idx3-ubyte.gz."
            )
        shape = struct.unpack(f">{ndim}I", header[4:])
        check_count(shape[0], path.name)
        _check_size(size := math.prod(shape), path.name)
        # Reading past the end makes gzip verify its checksum.
        raw = bytearray(file.read(size + 1))
    if len(raw) != size or not size:
        raise SmallFMError(
            f"{path.name} does not match the shape in its header, {shape}. Download it again."
        )
    return np.frombuffer(raw, np.uint8).reshape(shape)


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise SmallFMError(f"{name} unpacks to more than {MAX_BYTES // 2**30} GB, the limit.")


def _read_npz(path: Path) -> tuple[np.ndarray, np.ndarray | None, list[str]]:
    with np.load(path, allow_pickle=False) as archive:
        sizes = {
            entry.filename.removesuffix(".npy"): entry.file_size
            for entry in archive.zip.infolist()
            if entry.filename.endswith(".npy")
        }
        if not sizes:
            raise SmallFMError(f"{path.name} holds no arrays. Unpack it, and give the directory.")
        pixel_key, label_key = next(iter(sizes)), None
        if len(sizes) > 1:
            pixel_keys, label_keys = _match_keys(sizes, PIXEL_KEYS), _match_keys(sizes, LABEL_KEYS)
            if len(pixel_keys) != 1 or len(label_keys) > 1:
                raise SmallFMError(
                    f"{path.name} holds {', '.join(sizes)}, so the images or their labels are"
                    " ambiguous. Save only those: np.savez(path, images=..., labels=...)."
                )
            pixel_key, label_key = pixel_keys[0], next(iter(label_keys), None)
        used = [key for key in sizes if key in (pixel_key, label_key)]
        _check_size(sum(sizes[key] for key in used), path.name)
        pixels = _move_channels_last(archive[pixel_key], path.name)
        labels = _flatten_labels(archive[label_key]) if label_key else None
    notes = []
    if unused := ", ".join(key for key in sizes if key not in used):
        advice = "" if label_key else " If one holds the classes, name it labels."
        notes.append(f"Skipped these arrays of {path.name}: {unused}.{advice}")
    return pixels, labels, notes


def _match_keys(keys: Collection[str], known_keys: tuple[str, ...]) -> list[str]:
    """The `keys` that are among `known_keys`: only the training split's, if it has any."""
    matches = [key for key in keys if key.lower() in known_keys]
    return [key for key in matches if "train" in key.lower()] or matches


def _flatten_labels(labels: np.ndarray) -> np.ndarray:
    """Labels (n,), from a column, from one-hot rows or from byte strings."""
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels)
    if labels.ndim == 2 and labels.shape[1] == 1:
        return labels[:, 0]
    is_binary = labels.ndim == 2 and np.isin(labels, (0, 1)).all()
    return labels.argmax(axis=1) if is_binary and (labels.sum(axis=1) == 1).all() else labels


def _move_channels_last(pixels: np.ndarray, name: str) -> np.ndarray:
    """The array as (n, h, w, channels). Raise if the order of its axes is ambiguous."""
    shape = pixels.shape
    alternative = None
    if len(shape) == 2 and (side := math.isqrt(shape[1])) ** 2 == shape[1]:
        pixels = pixels.reshape(len(pixels), side, side, 1)
    elif len(shape) == 3:
        pixels = pixels[..., None]
        if min(shape[1:]) <= MAX_CHANNELS < max(shape[1:]):
            alternative = "have a channel axis"
        elif shape[0] == shape[1] != shape[2]:
            alternative = "be (h, w, n)"
    elif len(shape) == 4 and shape[1] <= MAX_CHANNELS:
        if shape[3] > MAX_CHANNELS:
            pixels = pixels.transpose(0, 2, 3, 1)
        elif shape[1] != shape[2] == shape[3]:
            alternative = "be (n, channels, h, w)"
    if alternative:
        raise SmallFMError(
            f"The shape {shape} of the images in {name} is ambiguous: it may {alternative}."
            " Save them as (n, h, w, channels), or as a directory of image files."
        )
    if pixels.ndim != 4 or pixels.shape[3] > MAX_CHANNELS or 0 in pixels.shape[1:]:
        raise SmallFMError(
            f"The images in {name} must have shape (n, h, w), (n, h, w, channels) or"
            f" (n, channels, h, w), not {shape}."
        )
    return pixels


def _convert_to_bytes(pixels: np.ndarray, name: str) -> tuple[np.ndarray, list[str]]:
    """Bytes of the same shape, and a note on the range that was assumed."""
    if pixels.dtype.kind not in "buif":
        raise SmallFMError(f"The images in {name} must be numbers, not {pixels.dtype}.")
    low, high = float(pixels.min()), float(pixels.max())
    if not math.isfinite(high - low):
        index = np.isfinite(pixels).all(axis=(1, 2, 3)).argmin()
        raise SmallFMError(f"Image {index} of {name} holds NaN or infinity.")
    if pixels.dtype == np.uint8 and high > 1:
        return pixels, [] if high > MIN_BYTE_WHITE else [f"The brightest pixel is {high:g} of 255."]
    pixel_range = select_pixel_range(low, high, pixels.dtype.kind != "f", name)
    chunks = np.array_split(pixels, len(pixels) // 256 + 1)
    return np.concatenate(list(map(pixel_range.convert_to_bytes, chunks))), [str(pixel_range)]
