"""Extreme outliers are dropped and reported, and heavy tails and clusters are kept."""

import warnings

import numpy as np
import pytest
import torch

from smallfm import from_arrays
from tests.support.tables import format_csv, parse_table

INLIERS = np.random.default_rng(0).normal([170, 70], [10, 12], (40, 2)).round()
OUTLIERS = [[[170, 99999]], [[-9999, 70], [170, 9999], [160, 9999]]]


def parse_points(points, labels=None):
    rows = zip(*points.T.tolist(), labels or ["a"] * len(points), strict=True)
    return parse_table(format_csv(["x", "y", "label"], *rows))


@pytest.mark.parametrize("outliers", OUTLIERS)
def test_table_outliers_are_dropped_and_listed(outliers):
    result = parse_points(np.vstack([INLIERS, outliers]))
    assert result.dropped_rows == list(range(42, 42 + len(outliers)))
    assert result.data.units == from_arrays(INLIERS).units
    assert result.mean == pytest.approx(INLIERS.mean(axis=0))


@pytest.mark.parametrize("outliers", OUTLIERS)
def test_array_outliers_are_dropped_with_a_warning(outliers):
    with pytest.warns(UserWarning, match="far from all the others: 40"):
        data = from_arrays(np.vstack([INLIERS, outliers]))
    assert torch.equal(data.points, from_arrays(INLIERS).points)


def test_heavy_tails_are_kept():
    generator = np.random.default_rng(0)
    with warnings.catch_warnings(action="error"):
        for count in [200, 2000] * 20:
            columns = [generator.lognormal(0, 2, count), generator.pareto(1, count)]
            assert len(from_arrays(np.column_stack(columns)).points) == count


def test_distant_class_is_kept():
    points = np.vstack([INLIERS, [[9000, 9000], [9001, 9002], [170, 1e7]]])
    result = parse_points(points, ["a"] * 40 + ["far", "far", "a"])
    assert (result.class_counts, result.dropped_rows) == ({"a": 40, "far": 2}, [44])


def test_distant_cluster_is_kept():
    assert parse_points(np.vstack([INLIERS, INLIERS[:8] + 9000])).dropped_rows == []
