"""The default reward reveals no single row, and rewards that do are detected."""

from dataclasses import replace

import pytest
import torch

from smallfm import from_arrays
from smallfm.rewards.default import create_default_reward
from smallfm.rewards.exposure import find_exposed_classes, has_bump_on_row, may_expose_class
from tests.support.small_classes import compute_legacy_bumps, create_data_with_rare_class

# For each kind of small class: its number of distinct rows, their copies, and the copies' noise.
SMALL_CLASSES = {
    "one row": (1, 1, 0),
    "two rows": (2, 1, 0),
    "nine rows": (9, 1, 0),
    "identical rows": (1, 40, 0),
    "nearly identical rows": (1, 40, 1e-3),
}


def create_random_data(row_count, dim, seed=0):
    return from_arrays(torch.randn(row_count, dim, generator=torch.Generator().manual_seed(seed)))


@pytest.mark.parametrize("seed", range(5))
def test_planar_default_bumps_lie_near_rows_but_not_on_them(seed):
    data = create_random_data(12, 2, seed)
    reward = create_default_reward(data)
    distances = torch.cdist(torch.tensor(reward.bumps)[:, :2], data.points).amin(dim=1)
    assert 0.002 < distances.min() <= distances.max() < 0.06
    assert not has_bump_on_row(reward, data)
    assert create_default_reward(replace(data, points=data.points + 2e-4)) == reward


@pytest.mark.parametrize("dim", [1, 3, 30])
@pytest.mark.parametrize("kind", SMALL_CLASSES)
def test_default_reward_is_independent_of_a_small_class(dim, kind):
    data = create_data_with_rare_class(dim, *SMALL_CLASSES[kind])
    mirrored = replace(data, points=data.points.where(data.labels[:, None] == 0, -data.points))
    reward = create_default_reward(data)
    assert reward == create_default_reward(mirrored)
    assert reward.bumps == compute_legacy_bumps(data).bumps[:1]
    assert find_exposed_classes(reward, data) == []


@pytest.mark.parametrize("dim", [1, 3, 30])
@pytest.mark.parametrize("kind", SMALL_CLASSES)
def test_legacy_bump_of_a_small_class_is_detected(dim, kind):
    data = create_data_with_rare_class(dim, *SMALL_CLASSES[kind])
    for sign in (1, -1):
        assert find_exposed_classes(compute_legacy_bumps(data, sign), data) == [1]


@pytest.mark.parametrize("dim", [1, 3, 30])
def test_default_reward_of_a_few_rows_is_independent_of_all(dim):
    data = create_random_data(3, dim)
    reward = create_default_reward(data)
    assert reward == create_default_reward(replace(data, points=-data.points / 2))
    assert not reward.is_flat
    assert find_exposed_classes(reward, data) == []
    assert find_exposed_classes(compute_legacy_bumps(data), data) == [None]


def test_classes_of_ten_rows_keep_their_bumps():
    data = create_data_with_rare_class(5, 10)
    reward = create_default_reward(data)
    assert reward == compute_legacy_bumps(data)
    assert find_exposed_classes(reward, data) == []


def test_new_bump_of_a_narrow_class_is_distinguished_from_a_legacy_one():
    data = create_data_with_rare_class(3, 1, 40, 0.1)
    without_rows = replace(data, points=data.points[:0], labels=data.labels[:0])
    reward = create_default_reward(data)
    assert len(reward.bumps) == 2
    assert not may_expose_class(reward, without_rows)
    assert may_expose_class(compute_legacy_bumps(data), without_rows)
