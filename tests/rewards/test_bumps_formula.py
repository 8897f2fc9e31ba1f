import pytest
import torch

from smallfm.data import spiral
from smallfm.rewards.bumps import Bumps


def test_the_articles_reward_has_its_formula():
    reward = Bumps(spiral.BUMPS, saturated=True)
    edge = (1 - 0.1**2) * (1 - 0.15**2)
    expected = [edge * 0.78 / (0.78 + 0.28) + 0.02 * (1 - edge), 0.02]
    actual = reward(torch.tensor([[-0.1, -0.15], [1.1, 0.0]]))
    assert actual.tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("height", "span"), [(0.7, 1), (1, 1), (70, 100), (0.003, 0.005)])
def test_the_span_is_the_range_rounded_up(height, span):
    assert Bumps(((0, 0, 0.2, 0.2, height),)).span == pytest.approx(span)
