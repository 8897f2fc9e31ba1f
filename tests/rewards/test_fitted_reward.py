import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from smallfm import Pipeline, PointFlow, fit_preferences, from_arrays
from smallfm.flow import lattice
from smallfm.flow.noise import sample_normal
from smallfm.rewards.default import snap_to_cell_centres
from smallfm.rewards.preferences import fit_bradley_terry


def test_a_reward_is_the_same_for_any_kind_of_number():
    a, b = (3 * sample_normal(200, 2, 0)).chunk(2)
    nearer = ((a - 1).norm(dim=1) < (b - 1).norm(dim=1))[:, None]
    fitted = fit_preferences(a.where(nearer, b), b.where(nearer, a))
    data = from_arrays(torch.cat([a, b]))
    for reward in (fitted, Pipeline(data, fitted.table, PointFlow(data)).reward):
        expected = reward(torch.ones(1, 2))
        assert expected > 0.9
        kinds = (torch.int64, torch.uint8, torch.float16, torch.bfloat16)
        for x in ([[1, 1]], np.ones((1, 2), np.float16), *(torch.ones(1, 2).to(k) for k in kinds)):
            assert_close(reward(x), expected)
        assert reward([[math.nan, 1], [1, 1]]).isnan().tolist() == [True, False]


@pytest.mark.parametrize("shift", [0.01, -0.01])
def test_a_fitted_rewards_peak_exposes_no_compared_point(shift):
    x = snap_to_cell_centres(sample_normal(12, 2, 0).clamp(-2, 2) / 2.2) + shift
    peak = lattice.create_nodes(257, 1.3)[fit_bradley_terry(*x.chunk(2), (0.06,)).values.argmax()]
    assert (x - peak).norm(dim=1).min() > 0.005
