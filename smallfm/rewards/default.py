"""The default reward of a dataset: bumps that lie on the data and reveal no single row."""

import torch
from torch import Tensor

from smallfm.data.dataset import Dataset
from smallfm.rewards.bumps import Bumps

BUMP_WIDTH = 0.14
MIN_BUMP_SEPARATION = 0.3
# A row gets at least 0.9 of its cell's bump. Not a round number, so gridded data is off-centre.
CELL_SIZE = 0.082
# With n rows, an outlier lies √(n − 1) standard deviations from the mean, and the bump lies at 1.5.
MIN_DISTINCT_ROWS = 10
DUPLICATE_TOLERANCE = 0.01  # per column, in model coordinates
BUMP_TOLERANCE = 0.051  # a class bump is rounded to one decimal
MIN_SAVED_ROWS_PER_CLASS = 250


def create_default_reward(data: Dataset) -> Bumps:
    """Bumps that lie on each class but off its centre, so that the reward varies within a class."""
    return _create_planar_bumps(data) if data.space.supports_grid else _create_class_bumps(data)


def create_unit_bumps(centres: list[list[float]]) -> Bumps:
    """Isotropic 2-D bumps of equal weight, scaled so that the maximum reward is 1."""
    bumps = tuple((round(x, 3), round(y, 3), BUMP_WIDTH, BUMP_WIDTH, 1.0) for x, y in centres)
    weight = round(1 / max(Bumps(bumps).bounds[1], 1), 3)
    return Bumps(tuple((*bump[:4], weight) for bump in bumps))


def create_fixed_bump(dim: int) -> Bumps:
    """One bump that does not depend on the data."""
    width = round(0.4 * dim**0.5, 1)
    return Bumps(((0.5, *[0.0] * (dim - 1), *[width] * dim, 1.0),))


def snap_to_cell_centres(x: Tensor) -> Tensor:
    """Quantize points (n, 2) to the centres of their grid cells, which are safe to publish."""
    return ((x / CELL_SIZE).floor() + 0.5) * CELL_SIZE


def find_small_classes(data: Dataset) -> list[int | None]:
    """The labels with fewer than MIN_DISTINCT_ROWS distinct rows. None is data without classes."""

    def is_small(rows: Tensor) -> bool:
        for _ in range(MIN_DISTINCT_ROWS - 1):
            if len(rows):
                rows = rows[(rows - rows[0]).abs().amax(dim=1) > DUPLICATE_TOLERANCE]
        return not len(rows)

    return [label for label in _list_class_labels(data) if is_small(data.select_points(label))]


def compute_bump_candidates(rows: Tensor) -> Tensor:
    """Centre and width, (2, d + 1), of a bump at ±1.5 deviations along the first principal axis."""
    variances, directions = torch.linalg.eigh(torch.atleast_2d(rows.T.cov(correction=0)))
    offset = 1.5 * variances[-1].clamp(min=0).sqrt() * directions[:, -1]
    centres = rows.mean(dim=0) + torch.stack([offset, -offset])
    width = (0.7 * variances.sum().clamp(min=0).sqrt()).clamp(min=BUMP_WIDTH)
    return torch.cat([centres, width.expand(2, 1)], dim=1)


def is_near_candidate(bump: tuple[float, ...], candidates: Tensor) -> bool:
    """Whether `bump` equals one of `compute_bump_candidates`, up to rounding."""
    centre_and_width = candidates.new_tensor(bump[: candidates.shape[1]])
    return bool((candidates - centre_and_width).abs().amax(dim=1).min() <= BUMP_TOLERANCE)


def _list_class_labels(data: Dataset) -> list[int | None]:
    return data.all_labels[:-1] or [None]


def _create_planar_bumps(data: Dataset) -> Bumps:
    """Farthest-point sampling from each class in turn, without each class's outermost fifth.

    A class that lies entirely within MIN_BUMP_SEPARATION of earlier bumps gets none.
    """
    data = data.subsample(2_000)
    class_rows = [data.select_points(label) for label in _list_class_labels(data)]
    centres = data.points[:0]
    for index in range(max(len(class_rows), 4)):
        rows = class_rows[index % len(class_rows)]
        radii = (rows - rows.mean(dim=0)).norm(dim=1)
        rows = rows[radii <= radii.quantile(0.8, interpolation="higher")]
        distances = torch.cdist(rows, torch.cat([centres, rows.mean(dim=0)[None]])).amin(dim=1)
        if not len(centres) or torch.cdist(rows, centres).amin(dim=1).max() > MIN_BUMP_SEPARATION:
            centres = torch.cat([centres, rows[distances.argmax()][None]])
    return create_unit_bumps(snap_to_cell_centres(centres).tolist())


def _create_class_bumps(data: Dataset) -> Bumps:
    """A bump for each class that has enough distinct rows for its statistics to hide each row."""
    # Tested on a subset of the saved rows, so that `find_exposed_classes` accepts the result.
    small_classes = find_small_classes(data.subsample(MIN_SAVED_ROWS_PER_CLASS))
    data = data.subsample(2_000)
    candidates = {
        label: compute_bump_candidates(data.select_points(label))
        for label in _list_class_labels(data)
    }
    small_class_candidates = [candidates.pop(label) for label in small_classes]
    bumps = []
    for candidate, _ in candidates.values():
        *centre, width = (round(value, 1) for value in candidate.tolist())
        bump = (*centre, *[max(width, BUMP_WIDTH)] * data.dim, 1.0)
        # In few dimensions it may equal a small class's by chance, and then block publishing.
        if not any(is_near_candidate(bump, pair) for pair in small_class_candidates):
            bumps.append(bump)
    return Bumps(tuple(bumps)) if bumps else create_fixed_bump(data.dim)
