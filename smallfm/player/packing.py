"""The wire format of a frame bundle, which `unpack.js` decodes.

Each array, and the JSON that refers to the arrays, is a compressed base64 blob named by its hash.
Bundles therefore store a common array once.
"""

import base64
import hashlib
import json
import zlib
from dataclasses import dataclass, fields, is_dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from smallfm.scenes.layers import Array

POSITION_LEVELS = 768  # per panel side: the error is under a pixel on a panel 1,080 px tall
INTENSITY_LEVELS = 31
MAX_COORDINATE = 7  # in panel sides, so that second differences fit in 16 bits


@dataclass(frozen=True)
class PackedBundle:
    """Blobs by name. `root` names the JSON blob that refers to the others."""

    root: str
    blobs: dict[str, str]


def pack_content(content: Any) -> PackedBundle:
    """Pack a nested structure of dataclasses, arrays and JSON values."""
    blobs: dict[str, str] = {}

    def store_blob(raw: bytes, is_text: bool = False) -> str:
        name, blob = _compress(raw, is_text)
        blobs[name] = blob
        return name

    def to_json_value(value: Any) -> Any:
        if is_dataclass(value):
            attributes = {field.name: getattr(value, field.name) for field in fields(value)}
            return {"kind": type(value).__name__, **attributes}
        if value.ndim < 2:
            return value.tolist()
        if value.ndim > 2 and value.shape[-1] > 2:  # pixels: difference along each row
            encoding = {"levels": INTENSITY_LEVELS, "stride": 1, "order": 1}
        else:  # positions: difference twice along time
            stride = max(value[0].size if len(value) > 2 else value.size, 1)
            encoding = {"levels": POSITION_LEVELS, "stride": stride, "order": 2}
        blob = store_blob(_encode_deltas(value, **encoding))
        return {"blob": blob, "shape": value.shape, **encoding}

    text = json.dumps(content, default=to_json_value, separators=(",", ":"), allow_nan=False)
    return PackedBundle(store_blob(text.encode(), is_text=True), blobs)


def _encode_deltas(values: Array, levels: int, stride: int, order: int) -> bytes:
    """Quantize, take `order` differences at `stride`, and emit the low bytes, then the high bytes.

    Trajectories are smooth, so the deltas are small. Zigzag encoding keeps their high bytes zero.
    """
    clipped = np.nan_to_num(values).clip(-MAX_COORDINATE, MAX_COORDINATE)
    deltas = (clipped * levels).round().astype(np.int32).ravel()
    for start in range(stride, order * stride + 1, stride):
        deltas[start:] -= deltas[start - stride : -stride].copy()
    zigzag = ((deltas << 1) ^ (deltas >> 31)).astype("<u2")
    return zigzag.view(np.uint8).reshape(-1, 2).T.tobytes()


@lru_cache(32)
def _compress(raw: bytes, is_text: bool) -> tuple[str, str]:
    """Return a blob's name and its base64 content."""
    name = f"#{hashlib.blake2b(raw, digest_size=9).hexdigest()}"
    # Deltas rarely repeat and their magnitude drifts, so use short blocks and no match search.
    compressor = (
        zlib.compressobj(9) if is_text else zlib.compressobj(memLevel=5, strategy=zlib.Z_RLE)
    )
    return name, base64.b64encode(compressor.compress(raw) + compressor.flush()).decode()
