"""The guidance baselines on a linear flow and a quadratic reward."""

import math

import pytest
from torch.testing import assert_close

from smallfm import Pipeline
from smallfm.flow.noise import sample_normal
from tests.support.quadratic import compute_quadratic_reward, create_identity_dataset

TIME = 0.25


@pytest.mark.parametrize(
    ("name", "contraction"),
    [("reward-gradient", 1), ("denoised", TIME), ("look-ahead", math.exp(TIME - 1))],
)
def test_guidance_matches_its_closed_form(name, contraction):
    """Under v = −x, each baseline differentiates the reward at `contraction` · x."""
    pipe = Pipeline(create_identity_dataset(3), compute_quadratic_reward, lambda x, t, label: -x)
    x = sample_normal(5, 3, 0)
    control = pipe.with_rival(name, strength=3).wind(x, TIME, None, 2.0)
    assert_close(control, -1.5 * contraction**2 * x, rtol=0.01, atol=0)
