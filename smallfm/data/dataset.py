"""Labelled points in model coordinates."""

import hashlib
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.validation import to_python_scalar
from smallfm.data.spaces import Space, create_space
from smallfm.data.units import Units

MAX_CLASSES = 64

Label = int | str | None
"""A class index, a class name, or None for the unconditional distribution."""


class LabelIndex(int):
    """A class index that is already resolved, and is never interpreted as a numeric class name."""


@dataclass(frozen=True)
class AnalyticDistribution:
    """A data distribution given by a formula, with its default reward and its attribution.

    `find_off_class(x, label)` returns a mask (n,) of the samples that lie outside their class.
    """

    find_off_class: Callable[[Tensor, int | None], Tensor]
    bumps: tuple[tuple[float, ...], ...]
    credit: str


@dataclass(frozen=True, eq=False)
class Dataset:
    """Points (n, d) in model coordinates, with labels (n,) that index `classes`.

    Without classes, every label is 0. If the points are latents, `decoder` maps them to images.
    """

    points: Tensor
    labels: Tensor
    classes: tuple[str, ...]
    units: Units = field(default_factory=Units)
    name: str = "points"
    distribution: AnalyticDistribution | None = None
    decoder: Any = None

    @property
    def dim(self) -> int:
        """d, the number of coordinates of a point."""
        return len(self.units.centre)

    @property
    def space(self) -> Space:
        """What the points represent, and which computations support them."""
        return create_space(self.units, self.decoder)

    @property
    def all_labels(self) -> list[int | None]:
        """Every class index, followed by None."""
        return [*map(LabelIndex, range(len(self.classes))), None]

    def select_points(self, label: int | None) -> Tensor:
        """Return the points of class `label`, or all points for None."""
        return self.points if label is None else self.points[self.labels == label]

    def get_title(self, label: int | None) -> str:
        """Return the display name of `label` for tables and figures."""
        if label is None:
            return "all classes" if self.classes else "all points"
        name = self.classes[label]
        return f"class {name}" if len(name) < 3 else name

    def compute_fingerprint(self) -> str:
        """Hash the classes, units, points and labels. Saved models store the result."""
        digest = hashlib.sha256(repr((self.classes, self.units)).encode())
        digest.update(self.points.cpu().numpy().tobytes() + self.labels.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def subsample(self, max_per_class: int) -> Dataset:
        """Return a deterministic subset with at most `max_per_class` points of each class."""
        order = torch.randperm(len(self.points), generator=torch.Generator().manual_seed(0))
        order = order.to(self.labels.device)
        shuffled_labels = self.labels[order]
        labels = range(max(len(self.classes), 1))
        rows = torch.cat([order[shuffled_labels == label][:max_per_class] for label in labels])
        rows = rows.sort().values
        return replace(self, points=self.points[rows], labels=self.labels[rows])

    def resolve_label(self, label: Label) -> int | None:
        """Convert a class index or name to an index. Raise if it is unknown or ambiguous."""
        if (label := to_python_scalar(label)) is None:
            return None
        matches = self._match_classes(label)
        matched_names = list(dict.fromkeys(format_value(self.classes[index]) for index in matches))
        if len(matched_names) > 1:
            raise SmallFMError(
                f"The label {format_value(label)} is ambiguous: it could be class"
                f" {' or '.join(matched_names)}. Pass the class name as a string."
            )
        if matches:
            return LabelIndex(matches[0])
        if not self.classes:
            raise SmallFMError(f"Unknown label {format_value(label)}: this model has no classes.")
        names = ", ".join(map(format_value, self.classes))
        raise SmallFMError(
            f"Unknown label {format_value(label)}. Give a class name ({names}), an index from 0 to"
            f" {len(self.classes) - 1}, or no label for all classes."
        )

    def _match_classes(self, label: object) -> list[int]:
        """List the classes that `label` may denote. An integer may be an index or a name."""
        classes = list(enumerate(self.classes))
        if isinstance(label, str):
            exact_matches = [index for index, name in classes if name == label]
            return exact_matches or [i for i, name in classes if _to_nfc(name) == _to_nfc(label)]
        if not isinstance(label, Integral) or isinstance(label, bool):
            return []
        matches = [index for index, _ in classes if index == label]
        if not isinstance(label, LabelIndex):
            matches += [index for index, name in classes if _is_numeral_of(name, int(label))]
        return matches


def _to_nfc(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _is_numeral_of(name: str, value: int) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+(\.0*)?", name)) and float(name) == value
