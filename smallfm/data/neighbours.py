"""Statistics from distances between points: off-class samples, kernel width and subsampling."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from smallfm.data.dataset import Dataset

OFF_CLASS_QUANTILE = 0.95
MAX_BANDWIDTH_ROWS = 1_000
FALLBACK_BLUR = 0.01  # for a class with too few rows to cross-validate
FALLBACK_SPACING = 0.05  # in model coordinates, for a class with one row
CHUNK_SIZE = 1_024


def can_find_off_class(data: Dataset) -> bool:
    return len(data.points) > 0 and data.space.supports_nearest_neighbours


def find_off_class(data: Dataset, x: Tensor, label: int | None) -> Tensor:
    """Return a mask (n,) of the samples x (n, d) that lie outside class `label`.

    An analytic distribution has its own test. Otherwise a sample is off-class if its distance to
    the nearest row exceeds the 95th percentile of the rows' nearest-neighbour distances.
    """
    if data.distribution:
        return data.distribution.find_off_class(x, label)
    distances, _, spacings = find_nearest_rows(data, x, label)
    return ~(distances <= spacings.quantile(OFF_CLASS_QUANTILE))  # NaN counts as off-class


def estimate_blur(data: Dataset, label: int | None) -> float:
    """Estimate the deviation of the noise that stops a flow from memorizing a class's rows.

    It is half the Gaussian kernel bandwidth that maximizes the leave-one-out likelihood.
    """
    if data.distribution:
        return 0.0  # its own noise already exceeds the spacing of its rows
    points = data.select_points(label)
    stride = math.ceil(len(points) / MAX_BANDWIDTH_ROWS)
    rows = points[::stride].unique(dim=0)
    if len(rows) < 3:
        return FALLBACK_BLUR
    squared_distances = _compute_distances(rows, rows).square().fill_diagonal_(math.inf)
    nearest = squared_distances.amin(dim=1, keepdim=True)
    excess = squared_distances - nearest

    def compute_log_likelihood(bandwidth: float) -> float:
        log_sums = (excess / (-2 * bandwidth**2)).clamp_(min=-30).exp_().sum(dim=1).log()
        log_kernels = log_sums - nearest[:, 0] / (2 * bandwidth**2)
        return float(log_kernels.mean()) - data.dim * math.log(bandwidth)

    bandwidth = max(torch.logspace(-2.5, -0.5, 33).tolist(), key=compute_log_likelihood)
    # The optimal bandwidth scales as n^(−1 / (d + 4)), which corrects for the stride.
    return bandwidth / 2 * stride ** (-1 / (data.dim + 4))


def find_nearest_rows(data: Dataset, x: Tensor, label: int | None) -> tuple[Tensor, Tensor, Tensor]:
    """Return each sample's distance to its nearest row, that row's index, and the rows' spacings.

    A row's spacing is the distance to its nearest neighbour. Each axis is standardized.
    """
    std = data.points.std(dim=0, correction=0).clamp(min=1e-6)
    rows = data.select_points(label).unique(dim=0) / std
    nearest = [
        _compute_distances(chunk.to(rows) / std, rows).min(dim=1) for chunk in x.split(CHUNK_SIZE)
    ]
    distances, indices = (torch.cat(parts) for parts in zip(*nearest, strict=True))
    if len(rows) == 1:
        return distances, indices, FALLBACK_SPACING / std.min()[None]
    spacings = [
        _compute_distances(chunk, rows).topk(2, largest=False).values[:, 1]
        for chunk in rows.split(CHUNK_SIZE)
    ]
    return distances, indices, torch.cat(spacings)


def sample_farthest_points(points: Any, count: int) -> list[int]:
    """Return the indices of up to `count` distinct `points` (n, 2), by farthest-point sampling."""
    positions = np.asarray(points) @ [1, 1j]
    indices: list[int] = []
    min_distances = np.full(len(positions), np.inf)
    while len(indices) < count and min_distances.max() > 0:
        indices.append(int(min_distances.argmax()))
        min_distances = np.minimum(min_distances, abs(positions - positions[indices[-1]]))
    return indices


def _compute_distances(a: Tensor, b: Tensor) -> Tensor:
    # The faster matrix-product form rounds small distances to zero.
    return torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist")
