"""The baselines for the tilted distribution, on a Gaussian."""

import math
from functools import cache

import pytest
import torch

from smallfm import sample_rival
from smallfm.control.problem import AlignmentProblem
from smallfm.core.registry import get_method, list_methods
from smallfm.core.seeding import create_generator
from smallfm.flow.sde import MEMORYLESS_NOISE_LEVEL
from smallfm.training.baselines.base import Baseline, Samples, sample_ode
from smallfm.training.baselines.flow_grpo import FlowGRPO, FlowGRPOConfig
from tests.support.gaussians import (
    compute_independent_velocity,
    create_gaussian_pipeline,
    get_first_coordinate,
)
from tests.support.helpers import expect_error
from tests.support.quadratic import ALPHA, TILTED_MEAN, TILTED_VARIANCE, compute_shifted_reward

EXACT_BASELINES = [("smc", 0), ("smc", 1), ("soft", 1), ("adjoint-matching", 1)]


def compute_moments(samples):
    """The weighted mean and variance of each coordinate."""
    weights = torch.ones(len(samples.points)) if samples.weights is None else samples.weights
    mean = weights @ samples.points / weights.sum()
    return mean.tolist(), (weights @ (samples.points - mean).square() / weights.sum()).tolist()


@pytest.fixture(scope="module")
def gaussian():
    pipe = create_gaussian_pipeline(compute_shifted_reward)
    assert pipe.model.noise_scale != 1  # or a baseline that ignores it would pass
    return pipe


@pytest.mark.parametrize("name", list_methods("tilted"))
def test_every_tilted_method_has_a_baseline_with_a_default_config(name):
    baseline_type = get_method(name).implementation
    assert issubclass(baseline_type, Baseline)
    assert baseline_type.config_type().strength == (4 if name == "best-of-n" else 1)


@pytest.fixture(scope="module")
def run_baseline(gaussian):
    """Returns a cached run, and whether it left the global generator's state unchanged."""

    @cache
    def run(name, strength):
        state = torch.get_rng_state()
        result = sample_rival(gaussian, name, 8_000, alpha=ALPHA, strength=strength)
        return result, torch.equal(torch.get_rng_state(), state)

    return run


@pytest.mark.parametrize(("name", "strength"), EXACT_BASELINES)
def test_exact_baseline_samples_the_tilted_distribution(run_baseline, name, strength):
    mean, variance = compute_moments(run_baseline(name, strength)[0])
    assert mean == pytest.approx(TILTED_MEAN, abs=0.025)
    assert variance == pytest.approx(TILTED_VARIANCE, rel=0.1)


@pytest.mark.parametrize(("name", "strength"), EXACT_BASELINES)
def test_baseline_leaves_the_global_generator_unchanged(run_baseline, name, strength):
    _, is_unchanged = run_baseline(name, strength)
    assert is_unchanged


@pytest.mark.parametrize("name", ["soft", "adjoint-matching"])
def test_tuned_velocity_is_in_the_datas_units(gaussian, run_baseline, name):
    tuned = gaussian.with_flow(run_baseline(name, 1)[0].velocity)
    mean = tuned.sample(2_000, steps=24).points.mean(dim=0)
    assert mean.tolist() == pytest.approx(TILTED_MEAN, abs=0.035)


def test_best_of_two_samples_the_maximum_of_two_gaussians():
    run = sample_rival(create_gaussian_pipeline(), "best-of-n", 20_000, strength=2)
    mean, variance = compute_moments(run)
    assert mean == pytest.approx([0.5 / math.sqrt(math.pi), 0], abs=0.012)
    assert variance == pytest.approx([(1 - 1 / math.pi) / 4, 0.25], rel=0.04)


@pytest.mark.parametrize(
    ("sde_steps", "tolerance"),
    [
        pytest.param(FlowGRPOConfig.sde_steps, 0.07, marks=pytest.mark.integration),
        pytest.param(64, 0.03, marks=pytest.mark.slow),
    ],
)
def test_flow_grpo_is_exact_for_a_linear_reward_under_memoryless_noise(sde_steps, tolerance):
    """A linear tilt preserves the rewards' standard deviation, so the temperature stays α."""
    problem = AlignmentProblem(compute_independent_velocity, get_first_coordinate, dim=2)
    config = FlowGRPOConfig(sde_steps=sde_steps, noise_level=MEMORYLESS_NOISE_LEVEL)
    velocity = FlowGRPO(problem, None, 0.5, config).tune_velocity(create_generator(0))
    mean, variance = compute_moments(Samples(sample_ode(velocity, 20_000, 2, create_generator(1))))
    assert mean == pytest.approx([0.5, 0], abs=tolerance)
    assert variance == pytest.approx([0.25, 0.25], rel=0.08)


@pytest.mark.slow
def test_flow_grpo_overshoots_where_the_tilt_narrows_the_rewards(gaussian):
    mean, variance = compute_moments(sample_rival(gaussian, "flow-grpo", 8_000, alpha=ALPHA))
    assert 0.6 < mean[0] < 0.8
    assert max(variance) < TILTED_VARIANCE[0] / 2


@pytest.mark.parametrize(
    ("name", "expected"), [("best-of-n", (4 * 24, 0)), ("smc", (48, 0)), ("soft", (24, 2_000 * 24))]
)
def test_sampling_and_training_evaluations_are_counted_separately(pipe, name, expected):
    run = sample_rival(pipe, name, 50, 3, 0.15)
    assert (run.evaluations, run.training_evaluations) == expected


def test_seed_determines_the_samples(pipe):
    first, repeated, other = (sample_rival(pipe, "smc", 50, 3, 0.15, seed=k) for k in (0, 0, 1))
    assert torch.equal(repeated.points, first.points)
    assert not torch.equal(other.points, first.points)


def test_underscores_in_a_name_count_as_hyphens(gaussian):
    assert sample_rival(gaussian, "best_of_n", 2).method == "best-of-n"


def test_unknown_name_raises(gaussian):
    with expect_error("rival must be one of best-of-n, smc"):
        sample_rival(gaussian, "dps")


def test_best_of_n_requires_an_integer_strength(gaussian):
    with expect_error("whole number"):
        sample_rival(gaussian, "best-of-n", strength=2.5)


def test_adjoint_matching_requires_a_differentiable_reward():
    pipe = create_gaussian_pipeline(lambda x: (x[:, 0] > 0).float())
    with expect_error("the reward has no gradient"):
        sample_rival(pipe, "adjoint-matching")
