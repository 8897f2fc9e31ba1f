"""The batches of flow matching."""

from itertools import islice

import pytest
import torch

from smallfm import from_arrays
from smallfm.core.seeding import create_generator
from smallfm.data.spiral import create_spiral
from smallfm.flow.noise import sample_normal
from smallfm.training.stages.batches import (
    iterate_blurred_batches,
    iterate_mixture_batches,
    iterate_standard_batches,
)


@pytest.mark.parametrize(
    ("iterate_batches", "batch_count"),
    [(iterate_mixture_batches, 200), (iterate_blurred_batches, 5), (iterate_standard_batches, 5)],
)
def test_labels_are_dropped_at_the_given_rate(iterate_batches, batch_count):
    batches = iterate_batches(create_spiral(), 0.25, create_generator(0))
    labels = torch.cat([batch.label for batch in islice(batches, batch_count)])
    fractions = labels.bincount() / len(labels)
    assert fractions.tolist() == pytest.approx([0.75 / 7] * 7 + [0.25], abs=0.025)


@pytest.mark.parametrize("iterate_batches", [iterate_blurred_batches, iterate_standard_batches])
def test_the_target_extrapolates_to_the_data_and_to_standard_noise(iterate_batches):
    data = from_arrays(sample_normal(2_000, 3, 0))
    batches = islice(iterate_batches(data, 0.0, create_generator(0)), 4)
    x, t, _, target = map(torch.cat, zip(*batches, strict=True))
    x0, x1 = x - t[:, None] * target, x + (1 - t[:, None]) * target
    assert float(x0.std()) == pytest.approx(1, abs=0.03)
    assert float(x1.std()) == pytest.approx(float(data.points.std()), rel=0.05)
