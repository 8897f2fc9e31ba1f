"""Training on images."""

import shutil

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from smallfm import Pipeline, hub
from smallfm.training import cli, train
from smallfm.training.publishing.privacy import copy_for_publishing
from tests.support.helpers import expect_error, read_visible_files, run_command
from tests.support.training import reduce_training_steps


@pytest.fixture(scope="module")
def image_file(tmp_path_factory):
    labels = np.arange(120) % 2
    pixels = np.random.default_rng(0).integers(0, 60, (120, 16, 16, 3), np.uint8)
    pixels[labels == 1, :8] += 150
    path = tmp_path_factory.mktemp("images") / "secret.npz"
    np.savez(path, images=pixels, labels=np.array(["dark", "top"])[labels])
    return path


@pytest.fixture(scope="module")
def image_model(tmp_path_factory, image_file):
    directory = tmp_path_factory.mktemp("image_model")
    options = ("--images", image_file, "--quick", "--reward", "like:top")
    with pytest.MonkeyPatch.context() as patch:
        reduce_training_steps(patch, step_fraction=0.2)
        assert run_command(cli.main, "all", directory, *options) is None
    return directory


def sample_images(pipe):
    return pipe.sample(5, "top", pipe.lam_range[1]).images


def test_a_reward_with_an_unknown_class_is_rejected(image_file, tmp_path):
    options = ("--images", image_file, "--quick", "--reward", "like:hat")
    assert "Unknown label" in run_command(cli.main, "all", tmp_path, *options)


def test_samples_are_images_of_the_training_shape(image_model):
    images = sample_images(Pipeline.from_pretrained(image_model))
    assert images.shape == (5, 3, 16, 16)
    assert 0 <= images.min() < images.max() <= 1


def test_a_public_copy_samples_alike_without_latents_or_the_file_name(image_model, tmp_path):
    public = Pipeline.from_model(copy_for_publishing(image_model, tmp_path, True, None))
    files = read_visible_files(tmp_path)
    assert hub.DATA not in files
    assert not any(b"secret" in content for content in files.values())
    assert torch.equal(sample_images(public), sample_images(Pipeline.from_pretrained(image_model)))


def test_a_model_without_its_decoder_does_not_load(image_model, tmp_path):
    directory = shutil.copytree(image_model, tmp_path / "model")
    shutil.rmtree(directory / hub.DECODER)
    with expect_error("no decoder network"):
        Pipeline.from_pretrained(directory)


@pytest.mark.parametrize(
    "device",
    [
        pytest.param("cpu", marks=pytest.mark.integration),
        pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="GPU")),
    ],
)
def test_a_reward_function_of_pixels_trains_and_is_not_needed_to_sample(
    reduced_training_steps, image_file, tmp_path, device
):
    def compute_redness(images):
        return images[:, 0].mean(dim=(1, 2))

    pipe = train(tmp_path, images=image_file, reward=compute_redness, quick=True, device=device)
    run = pipe.sample(4, lam=pipe.lam_range[1], steps=8)
    assert_close(run.reward, compute_redness(run.images))
    without_reward = Pipeline.from_pretrained(tmp_path).sample(4, lam=pipe.lam_range[1], steps=8)
    assert torch.equal(without_reward.images, run.images)
