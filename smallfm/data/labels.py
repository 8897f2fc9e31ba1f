"""Encode a user's labels as class indices and class names."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from smallfm.core.errors import SmallFMError, format_value
from smallfm.data.dataset import MAX_CLASSES
from smallfm.data.table_cells import normalize_text

MAX_CLASS_NAME_LENGTH = 200
FLOAT = re.compile(r"-?\d+\.\d+(e[-+]\d\d)?")


def encode_labels(labels: Any, count: int) -> tuple[Tensor, tuple[str, ...]]:
    """Return class indices (count,) and class names. `labels=None` gives zeros and no classes.

    Classes are in order of first appearance, or in numerical order if all are integers.
    """
    if labels is None:
        return torch.zeros(count, dtype=torch.long), ()
    array = np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)
    if array.shape != (count,):
        raise SmallFMError(f"{count:,} points need {count:,} labels, not shape {array.shape}.")
    codes, distinct_labels = pd.factorize(array)
    if codes.min() < 0:
        raise SmallFMError(f"The label of point {codes.argmin()} is missing.")
    if len(longest := max(map(str, distinct_labels), key=len)) > MAX_CLASS_NAME_LENGTH:
        raise SmallFMError(
            f"A class name may have at most {MAX_CLASS_NAME_LENGTH} characters:"
            f" {format_value(longest)}"
        )
    names = _normalize_class_names(distinct_labels)
    if len(classes := list(dict.fromkeys(names))) > MAX_CLASSES:
        raise SmallFMError(f"There are {len(classes):,} classes, and the limit is {MAX_CLASSES}.")
    if all(name.removeprefix("-").isdecimal() for name in classes):
        classes.sort(key=int)
    return torch.tensor([classes.index(name) for name in names])[codes], tuple(classes)


def _normalize_class_names(labels: Any) -> list[str]:
    """Normalize Unicode and whitespace, and write 1 for an integer saved as 1.0 or 1.0e+00."""
    names = [normalize_text(str(label)) or str(label) for label in labels]
    floats = {name: Decimal(name) for name in names if FLOAT.fullmatch(name)}
    if all(value == int(value) for value in floats.values()):
        return [str(int(floats[name])) if name in floats else name for name in names]
    return [str(float(name)) if name in floats and "e" in name else name for name in names]
