"""The bundled model of Fashion-MNIST."""

import os

import pytest
from torch.testing import assert_close

from smallfm import Pipeline, hub
from smallfm.core.torch_modes import reset_torch_modes
from tests.support.helpers import read_visible_files
from tests.support.image_quality import FASHION_MNIST_DIRECTORY, measure_image_quality


@pytest.fixture(scope="module")
def fashion():
    return Pipeline.from_pretrained("fashion")


def test_the_directory_is_small_credited_and_has_no_training_rows():
    files = read_visible_files(hub.FASHION)
    assert sum(map(len, files.values())) <= 4e6
    assert hub.DATA not in files
    assert b"Zalando" in files[hub.CARD]


def test_samples_brighten_as_lam_decreases(fashion):
    low, high = fashion.lam_range
    runs = [fashion.sample(64, "Sneaker", lam) for lam in (None, high / 10, 3 * low, low)]
    assert runs[0].images.shape == (64, 1, 28, 28)
    brightness = [float(run.images.mean()) for run in runs]
    assert brightness == sorted(brightness)
    assert brightness[-1] > 2 * brightness[0]
    assert_close(runs[1].reward, runs[1].images.mean(dim=(1, 2, 3)))


@pytest.mark.integration
@pytest.mark.skipif(
    not (FASHION_MNIST_DIRECTORY.exists() or os.environ.get("CI")), reason="needs Fashion-MNIST"
)
def test_samples_resemble_real_images_and_are_not_copies(fashion):
    with reset_torch_modes():
        quality = measure_image_quality(fashion)
    assert quality["accuracy"].ratio >= 0.95
    assert quality["novelty"].ratio >= 1
    # The target is 3, and each machine trains a slightly different classifier.
    assert quality["frechet"].ratio <= 3.5
