"""Detect extreme outliers, such as typos and the sentinel 99999, that would dominate the scale."""

import numpy as np
from numpy.typing import NDArray

MIN_DISTANCE_RATIO = 8  # an outlier's distance from the median, over the next value's
MIN_GAP_RATIO = 7  # the gap in log distance, over the tail's expected gap
MAX_TAIL_LENGTH = 30
MIN_ROW_COUNT = 5


def find_outliers(
    points: NDArray[np.float64], labels: NDArray[np.int64] | None = None, keep_aspect: bool = False
) -> NDArray[np.bool_]:
    """Return a mask (n,) of the `points` (n, d) that are far from their class and all others."""
    classes = [slice(None)] if labels is None else [labels == k for k in range(labels.max() + 1)]
    is_extreme = np.zeros(points.shape, bool)
    for rows in classes:
        is_extreme[rows] = np.column_stack([_find_extreme_values(axis) for axis in points[rows].T])
    if not is_extreme.any():
        return is_extreme[:, 0]
    low = points.min(axis=0, where=~is_extreme, initial=np.inf)
    high = points.max(axis=0, where=~is_extreme, initial=-np.inf)
    width = (high - low).max() if keep_aspect else high - low
    is_far_from_bounds = abs(points - (low + high) / 2) > MIN_DISTANCE_RATIO * width / 2
    return np.any(is_extreme & is_far_from_bounds, axis=1)


def _find_extreme_values(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mask the values beyond a gap that is improbable for the tail below it.

    More than a tenth of the values form a cluster, and are not masked.
    """
    if len(values) >= MIN_ROW_COUNT:
        distances = abs(values - np.median(values))
        log_distances = np.log(np.unique(distances[distances > 0])[::-1])
        gaps = -np.diff(log_distances[:-1][: max(3, len(values) // 1000) + 1])
        for rank in np.flatnonzero(gaps > np.log(MIN_DISTANCE_RATIO))[::-1]:
            tail_length = np.clip((len(log_distances) - rank) // 2, 2, MAX_TAIL_LENGTH)
            tail = log_distances[rank + 1 :][:tail_length]
            # The Hill estimator. A Pareto tail's last gap exceeds s times it with probability e⁻ˢ.
            expected_gap = (tail[:-1] - tail[-1]).mean()
            is_beyond_gap = distances > np.exp(log_distances[rank] - gaps[rank] / 2)
            is_cluster = is_beyond_gap.sum() > max(1, len(values) // 10)
            if gaps[rank] > MIN_GAP_RATIO * expected_gap and not is_cluster:
                return is_beyond_gap
    return np.zeros(len(values), bool)
