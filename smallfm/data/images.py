"""Read images from a directory, MNIST's IDX files or an .npz, at one small size."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from smallfm.core.errors import SmallFMError
from smallfm.data import image_arrays, image_directories
from smallfm.data.labels import encode_labels

DEFAULT_NAME = "pictures"  # saved in config.json


@dataclass(frozen=True, eq=False)
class ImageDataset:
    """Bytes (n, channels, h, w), with labels (n,) that index `classes`, or else are all 0.

    `notes` tell the user what was skipped or changed.
    """

    pixels: Tensor
    labels: Tensor
    classes: tuple[str, ...]
    name: str = DEFAULT_NAME
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """Summarize the dataset as JSON values. Means are pixel means, from 0 to 1."""
        count, channels, height, width = self.pixels.shape
        means = self.pixels.cpu().numpy().mean(axis=(1, 2, 3)) / 255
        labels = self.labels.cpu().numpy()
        by_class = {name: means[labels == index] for index, name in enumerate(self.classes)}
        return {
            "name": self.name,
            "count": count,
            "size": {"width": width, "height": height},
            "channels": channels,
            "mean": float(means.mean()),
            "classes": {name: len(values) for name, values in by_class.items()},
            "class_means": {name: float(values.mean()) for name, values in by_class.items()},
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        summary = self.to_json()
        count, channels, height, width = self.pixels.shape
        colour = "grey" if channels == 1 else "colour"
        lines = [
            f"Read {count:,} {colour} images of {width} × {height} from {self.name},"
            f" with mean pixel value {summary['mean']:.3f}."
        ]
        if self.classes:
            counts = ", ".join(f"{name} ({size:,})" for name, size in summary["classes"].items())
            noun = "class" if len(self.classes) == 1 else "classes"
            lines.append(f"{len(self.classes)} {noun}: {counts}.")
        else:
            lines.append("No classes.")
        return "\n".join(lines + self.notes)


def read_images(path: Path) -> ImageDataset:
    """Read grey or colour images of at most 64 × 64, with their classes.

    `path` is a directory of images, or of a subdirectory for each class; an IDX file, or a
    directory of them; or an .npz.
    """
    path = Path(path).expanduser()
    try:
        if not path.exists():
            raise SmallFMError(f"There is no file or directory {path}.")
        if path.is_file():
            raw = image_arrays.read_file(path)
        elif idx_file := image_arrays.find_training_file(path):
            raw = image_arrays.read_file(idx_file)
            raw.notes.insert(0, f"Read the images in {idx_file.name}.")
        else:
            raw = image_directories.read_directory(path)
    except OSError as error:
        raise SmallFMError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    pixels = torch.from_numpy(raw.pixels).permute(0, 3, 1, 2).contiguous()
    labels, classes = encode_labels(raw.labels, len(pixels))
    if raw.class_names:
        classes = tuple(raw.class_names[int(number)] for number in classes)
    name = path.resolve().name if path.is_dir() else path.name.split(".")[0]
    return ImageDataset(pixels, labels, classes, raw.title or name or DEFAULT_NAME, raw.notes)
