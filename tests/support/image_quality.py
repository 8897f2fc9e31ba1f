"""Quality metrics for Fashion-MNIST samples, from an independently trained classifier."""

from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F

from smallfm.core.seeding import create_generator, use_generator
from smallfm.data.images import read_images
from smallfm.training.loop import Schedule, fit_module

FASHION_MNIST_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")  # dataset-fashion-mnist
CLASSIFIER_CACHE = Path(__file__).parents[2] / "build" / "fashion-classifier.safetensors"
SAMPLES_PER_DRAW = 5_000
DRAW_COUNT = 4  # the Fréchet distance of one draw has an error of 10% or more


class Comparison(NamedTuple):
    samples: float
    reference: float

    @property
    def ratio(self):
        return self.samples / self.reference


def load_or_train_classifier(train):
    """Return three convolutions, a layer of 64 features, and a linear head."""
    with use_generator(create_generator(0)):
        layers = []
        for input_channels, output_channels in pairwise((1, 16, 32, 64)):
            layers += [nn.Conv2d(input_channels, output_channels, 3, 2, 1), nn.ReLU()]
        classifier = nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(1024, 64), nn.ReLU(), nn.Linear(64, 10)
        )

        def compute_loss():
            rows = torch.randint(len(train.labels), (128,))
            return F.cross_entropy(classifier(train.pixels[rows] / 255), train.labels[rows])

        if not CLASSIFIER_CACHE.exists():
            with torch.enable_grad():
                fit_module("classifier", classifier, compute_loss, Schedule(2_000, 5e-3))
            CLASSIFIER_CACHE.parent.mkdir(exist_ok=True)
            save_file(classifier.state_dict(), CLASSIFIER_CACHE)
    classifier.load_state_dict(load_file(CLASSIFIER_CACHE))
    return classifier.requires_grad_(False)


def compute_frechet_distance(a, b):
    """The squared Wasserstein distance between Gaussians fitted to features (n, k) and (m, k).

    Heusel et al., 2017: https://arxiv.org/abs/1706.08500
    """
    a, b = a.double(), b.double()
    covariance_a, covariance_b = a.T.cov(), b.T.cov()
    cross_trace = torch.linalg.eigvals(covariance_a @ covariance_b).sqrt().real.sum()
    mean_term = (a.mean(0) - b.mean(0)).square().sum()
    return float(mean_term + (covariance_a + covariance_b).trace() - 2 * cross_trace)


def compute_nearest_distance(queries, candidates):
    """The median distance from an image, or its features, to the nearest of `candidates`."""
    chunks = queries.flatten(1).split(250)
    distances = [torch.cdist(chunk, candidates.flatten(1)).amin(dim=1) for chunk in chunks]
    return float(torch.cat(distances).median())


def measure_image_quality(pipe):
    """Return a Comparison of the samples with real images for each metric."""
    train = read_images(FASHION_MNIST_DIRECTORY)
    test = read_images(FASHION_MNIST_DIRECTORY / "t10k-images-idx3-ubyte.gz")
    classifier = load_or_train_classifier(train)
    train_images, test_images = train.pixels / 255, test.pixels / 255
    class_size = DRAW_COUNT * (SAMPLES_PER_DRAW // len(train.classes))
    labels = torch.arange(len(train.classes))
    samples = torch.cat(
        [pipe.sample(class_size, name, seed=seed).images for seed, name in enumerate(train.classes)]
    )
    sample_features, train_features, test_features = (
        torch.cat([classifier[:-1](chunk) for chunk in images.split(500)])
        for images in (samples, train_images, test_images)
    )
    # The samples are class-balanced, so their reference must be too.
    balanced_features = torch.cat(
        [train_features[train.labels == label][:class_size] for label in labels]
    )

    def compute_accuracy(features, expected):
        return float((classifier[-1](features).argmax(dim=1) == expected).float().mean())

    def compute_mean_frechet(features):
        draws = (features[index::DRAW_COUNT] for index in range(DRAW_COUNT))
        return fmean(compute_frechet_distance(draw, test_features) for draw in draws)

    return {
        "accuracy": Comparison(
            compute_accuracy(sample_features, labels.repeat_interleave(class_size)),
            compute_accuracy(test_features, test.labels),
        ),
        "frechet": Comparison(
            compute_mean_frechet(sample_features), compute_mean_frechet(balanced_features)
        ),
        "novelty": Comparison(
            compute_nearest_distance(sample_features[::8], train_features),
            compute_nearest_distance(test_features[::4], train_features),
        ),
        "pixel_novelty": Comparison(
            compute_nearest_distance(samples[::8], train_images),
            compute_nearest_distance(test_images[::4], train_images),
        ),
        # In pixels a smooth image is near to all images, so only this ratio would show copying.
        "memorization": Comparison(
            compute_nearest_distance(samples[::8], train_images[: len(test_images)]),
            compute_nearest_distance(samples[::8], test_images),
        ),
    }
