"""Convert a visitor's source (a word, a drawing or a table) to rows, and those to sketches.

A sketch is the subsample of one class, or of all classes, that the page animates.
"""

import base64
import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.seeding import create_generator
from smallfm.core.validation import validate_choice
from smallfm.data.arrays import create_scaled_dataset
from smallfm.data.dataset import Dataset
from smallfm.data.shapes import create_word
from smallfm.demo.sketch_reward import MAX_BUMPS, MAX_CHOICES
from smallfm.demo.sketch_table import UploadedTable, validate_options
from smallfm.demo.validation import validate_coordinates, validate_text
from smallfm.rewards.default import create_default_reward

MAX_POINTS = 600  # per sketch: the solver's time grows with them
MIN_WORD_POINTS = 400
POINTS_PER_LETTER = 60
MAX_STROKES = 200
MAX_STROKE_POINTS = 20_000
MAX_UPLOAD_BYTES = 5 * 2**20
BLUR = 0.025
FINE_BLUR = 0.018  # for words of more than MAX_SHORT_WORD_LETTERS
MAX_SHORT_WORD_LETTERS = 5
MIN_STROKE_SPACING = 0.01
MIN_PAIR_DISTANCE = 0.02
CANDIDATES_PER_PAIR = 4
PENS = ("blue", "orange", "green", "pink")
COLUMN_ROLES = ("x", "y", "label")


@dataclass(frozen=True, eq=False)
class SourceRows:
    """Points (n, 2) and labels as the download has them, and the `data` that training derives."""

    points: np.ndarray
    labels: Any
    scaling: str
    data: Dataset
    blur: float = BLUR
    notes: list[str] = field(default_factory=list)


def read_source(source: Any, table_controls: dict[str, Any] | None = None) -> SourceRows:
    """For a table, `table_controls` receives the page's lists, even if an error is raised."""
    if not isinstance(source, dict) or not source.keys() & {"word", "drawing", "table"}:
        raise SmallFMError(
            f"source must be an object with a word, drawing or table, not {format_value(source)}."
        )
    if "table" in source:
        return _read_table(source, {} if table_controls is None else table_controls)
    return _read_word(source["word"]) if "word" in source else _read_drawing(source["drawing"])


def describe_source(source: Any) -> dict[str, Any]:
    """Return the page's `SourceDescription`, with a sketch of all classes and one per class."""
    table_controls: dict[str, Any] = {}
    try:
        rows = read_source(source, table_controls)
    except SmallFMError as error:
        if not table_controls:
            raise
        return {"lists": table_controls, "error": str(error)}
    data, notes = rows.data, rows.notes
    shared = {"blur": rows.blur, "scaling": rows.scaling, "fingerprint": data.compute_fingerprint()}
    samples = [
        _round_points(sample_stratified(data, label)) for label in (None, *data.all_labels[:-1])
    ]
    if len(data.points) > MAX_POINTS:
        notes = [*notes, f"The picture shows up to {MAX_POINTS} rows. The download has them all."]
    unlabelled = replace(data, classes=(), labels=torch.zeros_like(data.labels))
    return {
        "sketches": [
            {"name": name, "points": points.tolist(), **shared}
            for name, points in zip((None, *data.classes), samples, strict=True)
        ],
        "questions": list(map(_sample_comparison_pairs, samples)),
        "bumps": [bump[:2] for bump in create_default_reward(unlabelled).bumps[:MAX_BUMPS]],
        "notes": notes,
        "pointsHash": _hash_points(data) if "table" in source else None,
        "lists": table_controls or None,
    }


def sample_stratified(data: Dataset, label: int | None) -> torch.Tensor:
    """Return the points of `label`, subsampled to `MAX_POINTS` with class proportions kept."""
    rows = torch.arange(len(data.points)) if label is None else torch.where(data.labels == label)[0]
    if len(rows) > MAX_POINTS:
        rows = rows[torch.randperm(len(rows), generator=create_generator(0))]
        by_class = rows[data.labels[rows].argsort(stable=True)]
        rows = by_class[(2 * torch.arange(MAX_POINTS) + 1) * len(rows) // (2 * MAX_POINTS)]
    return data.points[rows]


def _read_word(text: Any) -> SourceRows:
    letter_count = len("".join(validate_text("word", text).split()))
    point_count = min(max(POINTS_PER_LETTER * letter_count, MIN_WORD_POINTS), MAX_POINTS)
    word = create_word(text, point_count)
    points = _round_points(word.units.to_data(word.points))
    labels = [word.classes[label] for label in word.labels]
    data, _ = create_scaled_dataset(points, labels, "word", "alike")
    blur = BLUR if letter_count <= MAX_SHORT_WORD_LETTERS else FINE_BLUR
    return SourceRows(points, labels, "alike", data, blur)


def _read_drawing(strokes: Any) -> SourceRows:
    """Resample the strokes uniformly in arc length. The coordinates are not rescaled."""
    pens, polylines = _validate_strokes(strokes)
    arc_lengths = [
        np.cumsum([0, *np.linalg.norm(np.diff(polyline, axis=0), axis=1)]) for polyline in polylines
    ]
    total_length = sum(lengths[-1] for lengths in arc_lengths)
    spacing = max(total_length / (MAX_POINTS - len(polylines)), MIN_STROKE_SPACING)
    resampled, point_pens = [], []
    for pen, polyline, lengths in zip(pens, polylines, arc_lengths, strict=True):
        offsets = np.linspace(0, lengths[-1], int(lengths[-1] / spacing) + 1)
        resampled.append(np.column_stack([np.interp(offsets, lengths, x) for x in polyline.T]))
        point_pens += [pen] * len(offsets)
    points, labels = np.vstack(resampled).round(4), point_pens if len(set(pens)) > 1 else None
    data, _ = create_scaled_dataset(points, labels, "drawing", "none")
    return SourceRows(points, labels, "none", data)


def _validate_strokes(strokes: Any) -> tuple[list[str], list[np.ndarray]]:
    """Return each stroke's pen, and its points as (n, 2)."""
    if not isinstance(strokes, list) or not 1 <= len(strokes) <= MAX_STROKES:
        raise SmallFMError(
            f"drawing must be a list of 1 to {MAX_STROKES} strokes, not {format_value(strokes)}."
        )
    pens, polylines, remaining_count = [], [], MAX_STROKE_POINTS
    for stroke in strokes:
        if not isinstance(stroke, dict) or not stroke.get("points"):
            raise SmallFMError(
                f"A stroke must be an object with a pen and points, not {format_value(stroke)}."
            )
        pens.append(validate_choice("stroke.pen", stroke.get("pen"), PENS))
        points = validate_coordinates("stroke.points", stroke["points"], 2, remaining_count)
        polylines.append(np.array(points))
        remaining_count -= len(points)
    return pens, polylines


def _read_table(source: dict[str, Any], table_controls: dict[str, Any]) -> SourceRows:
    content = _decode_upload(source["table"])
    title = validate_text("name", source.get("name", "The table"))
    options = validate_options(source.get("options", {}))
    columns = [validate_text(role, source[role]) for role in COLUMN_ROLES if role in source]
    if len(columns) not in (0, len(COLUMN_ROLES)):
        raise SmallFMError(f"Give all of x, y and label, or none, not {format_value(columns)}.")
    table = UploadedTable(content, title, MAX_UPLOAD_BYTES, options, columns)
    try:
        result = table.read_rows()
    finally:
        table_controls |= table.describe_controls()
    notes = [f"{len(result.data.points):,} rows of {title}.", *result.notes]
    return SourceRows(result.points, result.labels, "each", result.data, notes=notes)


def _sample_comparison_pairs(points: np.ndarray) -> list[list[int]]:
    """Return index pairs into `points`, each the most distant of `CANDIDATES_PER_PAIR`."""
    generator = np.random.default_rng(0)
    candidates = generator.integers(len(points), size=(MAX_CHOICES, CANDIDATES_PER_PAIR, 2))
    endpoints: np.ndarray = points[candidates]
    distances: np.ndarray = np.linalg.norm(endpoints[:, :, 0] - endpoints[:, :, 1], axis=2)
    pairs: np.ndarray = candidates[range(MAX_CHOICES), distances.argmax(axis=1)]
    return pairs[distances.max(axis=1) > MIN_PAIR_DISTANCE].tolist()


def _hash_points(data: Dataset) -> str:
    """The localStorage key of a table's reward. It ignores labels, and must stay stable."""
    return hashlib.sha256(data.points.numpy().tobytes()).hexdigest()[:16]


def _round_points(points: torch.Tensor) -> np.ndarray:
    return points.double().numpy().round(4)


def _decode_upload(content: Any) -> bytes:
    if not isinstance(content, str) or len(content) > MAX_UPLOAD_BYTES * 4 // 3 + 4:
        raise SmallFMError(f"table must be a file of up to {MAX_UPLOAD_BYTES // 2**20} MB.")
    try:
        return base64.b64decode(content, validate=True)
    except ValueError as error:
        raise SmallFMError(f"table must be base64, not {format_value(content)}.") from error
