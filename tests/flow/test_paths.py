"""The linear path's conversions, against the Gaussian case N(0, I) → N(0, I/4)."""

import pytest
import torch
from torch.testing import assert_close

from smallfm.core.seeding import create_generator
from smallfm.flow.couplings import IndependentCoupling
from smallfm.flow.noise import sample_normal
from smallfm.flow.paths import LINEAR_PATH
from tests.support.gaussians import compute_independent_velocity


@pytest.mark.parametrize("t", [0.0, 0.3, 0.9])
def test_conversions_match_the_gaussian_posterior(t):
    x, variance = sample_normal(5, 2, 0), (1 - t) ** 2 + t**2 / 4
    v = compute_independent_velocity(x, t)
    assert_close(LINEAR_PATH.predict_x1(x, v, t), t / 4 / variance * x)
    assert_close(LINEAR_PATH.predict_noise(x, v, t), (1 - t) / variance * x)
    assert_close(LINEAR_PATH.predict_score(x, v, t), -x / variance)


def test_the_target_velocity_is_the_interpolants_derivative():
    x0, x1 = sample_normal(6, 2, 0).chunk(2)
    difference = LINEAR_PATH.interpolate(x0, x1, 0.7) - LINEAR_PATH.interpolate(x0, x1, 0.2)
    assert_close(LINEAR_PATH.compute_target_velocity(x0, x1), difference / 0.5)


def test_a_blurred_interpolant_has_the_marginal_velocity_as_its_target():
    noise, t = sample_normal(5, 2, 0), torch.tensor(0.6)
    x, target = LINEAR_PATH.interpolate_blurred(noise, torch.zeros(5, 2), t, blur=0.5)
    assert_close(target, compute_independent_velocity(x, t))


def test_independent_noise_is_standard_and_uncorrelated_with_the_data():
    x1 = sample_normal(20_000, 1, 0)
    x0 = IndependentCoupling().sample_noise(x1, create_generator(1))
    assert_close(torch.cat([x0, x1], dim=1).T.cov(), torch.eye(2), atol=0.03, rtol=0)
