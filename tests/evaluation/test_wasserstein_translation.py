import math

import pytest
import torch

from smallfm.data.shapes import create_moons
from smallfm.evaluation.wasserstein import compute_sliced_wasserstein


def test_sliced_distance_of_a_translation_is_its_mean_projected_length():
    points = create_moons().subsample(150).select_points(0)
    distance = compute_sliced_wasserstein(points, points + torch.tensor([0.5, 0]))
    assert distance == pytest.approx(0.5 * 2 / math.pi, rel=0.01)
