"""The named rewards on images."""

import pytest
import torch

from smallfm.rewards.pixels import PixelReward, PixelRule


@pytest.mark.parametrize(
    ("rule", "expected", "tolerance"),
    [
        (PixelRule("brightness"), [0.2, 0.5], 1e-7),
        (PixelRule("symmetry"), [1, 0], 2e-3),
        (PixelRule("likeness", (1.0, 0.0)), [1 - 0.34**0.5, 1], 2e-3),
    ],
    ids=["brightness", "symmetry", "likeness"],
)
def test_a_named_reward_matches_its_formula(rule, expected, tolerance):
    reward = PixelReward(rule, lambda latents: latents.view(-1, 1, 1, 2))
    latents = torch.tensor([[0.2, 0.2], [1.0, 0.0]])
    assert reward(latents).tolist() == pytest.approx(expected, abs=tolerance)
