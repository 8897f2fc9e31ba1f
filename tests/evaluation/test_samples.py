"""Metrics of samples against the tilted distribution, on a Gaussian."""

import math
from statistics import fmean, stdev

import numpy as np
import pytest
import torch
from scipy.stats import wasserstein_distance

from smallfm import evaluate_samples
from smallfm.evaluation import tilted_reference
from smallfm.evaluation.wasserstein import compute_sliced_wasserstein, create_directions
from smallfm.flow.noise import sample_normal
from tests.support.gaussians import compute_independent_velocity, create_gaussian_pipeline
from tests.support.helpers import expect_error
from tests.support.quadratic import ALPHA, compute_shifted_reward, sample_tilted_distribution


@pytest.fixture(scope="module")
def gaussian():
    return create_gaussian_pipeline(compute_shifted_reward)


@pytest.fixture(scope="module")
def exact_scores(gaussian):
    return [
        evaluate_samples(gaussian, sample_tilted_distribution(300, seed), alpha=ALPHA, seed=seed)
        for seed in range(16)
    ]


@pytest.fixture(scope="module")
def unweighted_score(gaussian):
    return evaluate_samples(gaussian, (sample_normal(1_000, 2, 0) / 2).tolist(), alpha=ALPHA)


@pytest.fixture(scope="module")
def weighted_score(gaussian):
    """The same points with importance weights, as arrays with negative strides."""
    points = sample_normal(1_000, 2, 0) / 2
    weights = (compute_shifted_reward(points) / ALPHA).exp().numpy()
    return evaluate_samples(gaussian, points.numpy()[::-1], alpha=ALPHA, weights=weights[::-1])


@pytest.mark.parametrize("dim", [1, 2, 5])
def test_sliced_wasserstein_matches_scipy(dim):
    a, b = sample_normal(300, dim, 0).double(), 2 * sample_normal(5_000, dim, 1).double() + 0.3
    b[0] += 1_000  # an outlier whose mass is far below one quantile interval
    weights = sample_normal(300, 1, 2)[:, 0].exp()
    expected = fmean(wasserstein_distance(a @ v, b @ v, weights) for v in create_directions(dim))
    assert compute_sliced_wasserstein(a, b, weights) == pytest.approx(expected, rel=1e-3)


def test_distance_of_exact_samples_is_the_floor(exact_scores):
    floor = fmean(score.floor for score in exact_scores)
    assert fmean(score.distance for score in exact_scores) == pytest.approx(floor, rel=0.15)


@pytest.mark.parametrize("metric", ["distance", "reward", "diversity"])
def test_standard_error_matches_the_deviation_over_sample_sets(exact_scores, metric):
    error = fmean(getattr(score, f"{metric}_error") for score in exact_scores)
    assert 0.5 < stdev(getattr(score, metric) for score in exact_scores) / error < 1.5


def test_exact_reward_and_diversity_match_the_closed_form(gaussian, exact_scores):
    assert exact_scores[0].exact_reward == pytest.approx(-(0.3125 + 0.25) / 2, abs=0.01)
    diversity = exact_scores[0].exact_diversity / gaussian.model.noise_scale  # in the data's units
    assert diversity == pytest.approx(math.sqrt(math.pi / 8), rel=0.02)


def test_floor_includes_the_sampling_noise_of_the_reference(gaussian, monkeypatch):
    points = sample_tilted_distribution(2_048, 0)
    default_floor = evaluate_samples(gaussian, points, alpha=ALPHA).floor
    monkeypatch.setattr(tilted_reference, "REFERENCE_SIZE", 2_048)
    assert evaluate_samples(gaussian, points, alpha=ALPHA).floor > 1.4 * default_floor


def test_importance_weights_bring_uncontrolled_samples_to_the_floor(
    unweighted_score, weighted_score
):
    assert unweighted_score.distance > 10 * unweighted_score.floor
    assert weighted_score.distance < 2 * weighted_score.floor


def test_floor_of_weighted_samples_uses_their_effective_size(unweighted_score, weighted_score):
    assert weighted_score.floor > 1.3 * unweighted_score.floor


def test_tables_show_the_effective_size_and_the_floor(weighted_score):
    assert f"({weighted_score.effective:.0f} effective)" in str(weighted_score)
    assert f"{weighted_score.floor:#.4g}" in weighted_score._repr_html_()


def test_shifted_samples_are_detected_in_six_dimensions():
    pipe, uncontrolled = create_gaussian_pipeline(dim=6), sample_normal(500, 6, 0) / 2
    exact = evaluate_samples(pipe, uncontrolled + 0.5 * torch.eye(6)[0], alpha=0.5)
    shifted = evaluate_samples(pipe, uncontrolled, alpha=0.5)
    assert exact.distance < 1.5 * exact.floor < shifted.distance / 3


def test_distance_is_independent_of_the_seed(gaussian, exact_scores):
    score = evaluate_samples(gaussian, sample_tilted_distribution(300, 0), alpha=ALPHA, seed=1)
    assert score.distance == exact_scores[0].distance


def test_reference_is_resampled_when_a_users_flow_changes():
    drift, points = 0.0, sample_tilted_distribution(200, 0)
    pipe = create_gaussian_pipeline(
        compute_shifted_reward, lambda x, t, label: compute_independent_velocity(x, t) + drift
    )
    distance_before = evaluate_samples(pipe, points, alpha=ALPHA).distance
    drift = 1.0
    assert evaluate_samples(pipe, points, alpha=ALPHA).distance > 3 * distance_before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"points": [[0, math.nan], [0, 0]]}, "NaN"),
        ({"points": np.zeros((5, 3))}, r"shape \(n, 2\)"),
        ({"points": np.zeros((0, 2))}, "at least 2"),
        ({"points": [[0, 1], [2]]}, "array of real numbers"),
        ({"points": torch.zeros(3, 2, dtype=torch.complex64)}, "complex"),
        ({"weights": [1, 2]}, "one for each point"),
        ({"weights": [1, -1, 1]}, "negative"),
        ({"weights": [0, 0, 0]}, "all be zero"),
        ({"weights": [1, math.inf, 1]}, "weights must be finite"),
        ({"alpha": 0}, "alpha must be"),
        ({"alpha": 1e-4}, r"too small to score.*Use 0\.0"),
        ({"label": 3}, "Unknown label"),
    ],
)
def test_invalid_arguments_raise(gaussian, arguments, message):
    with expect_error(message):
        evaluate_samples(gaussian, **{"points": np.zeros((3, 2)), "alpha": ALPHA} | arguments)
