"""Sampling from given noise, with a user's control, and from a fine-tuned or external flow."""

import math
import random

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from smallfm import Pipeline, evaluate
from smallfm.core.seeding import seed_torch
from smallfm.flow.noise import sample_normal
from smallfm.scenes.validation import create_scene
from tests.support.helpers import expect_error
from tests.support.quadratic import create_zero_flow_pipeline


@pytest.fixture(scope="module")
def tuned_velocity(pipe):
    """The bundled flow plus its control at λ = 1."""
    return lambda x, t, label: pipe.velocity(x, t, label) + pipe.wind(x, t, label, 1.0)


def compute_stochastic_control(x, t, label, lam):
    return x.mean(dim=0) - x + 0.03 * (torch.randn_like(x) + np.random.rand() + random.random())


def sample_with_control(control, seed=1, count=64):
    pipe = create_zero_flow_pipeline(2).with_wind(control)
    return pipe.sample(x0=sample_normal(count, 2, 0), lam=1, seed=seed).points


def test_tuned_flow_samples_like_the_equivalent_control(pipe, tuned_velocity):
    points = pipe.with_flow(tuned_velocity).sample(64, 3).points
    assert (points - pipe.sample(64, 3, 1.0).points).norm(dim=1).mean() < 0.01


def test_velocity_of_a_tuned_pipeline_is_the_tuned_flow(pipe, tuned_velocity):
    x = sample_normal(64, 2, 0)
    assert_close(pipe.with_flow(tuned_velocity).velocity(x, 0.5, 3), tuned_velocity(x, 0.5, 3))


def test_scene_of_a_tuned_flow_has_the_default_lam(pipe, tuned_velocity):
    assert create_scene(pipe.with_flow(tuned_velocity).model, {}).lam == 1


@pytest.mark.integration
def test_player_of_a_tuned_flow_has_the_default_lam(pipe):
    tuned = pipe.with_flow(lambda x, t, label: pipe.velocity(x, t, label) - 0.1 * x)
    assert tuned.show(label=3, particles=8) == tuned.show(label=3, particles=8, lam=1.0)


def test_sample_starts_from_x0(pipe):
    run = pipe.sample(70, 3, 1.0, seed=5)
    assert torch.equal(pipe.sample(x0=run.path[0].numpy(), label=3, lam=1.0).points, run.points)


@pytest.mark.parametrize(
    "arguments", [{"x0": [[0, math.nan]]}, {"x0": [[0, 0]], "n": 2}, {"x0": [0, 0]}]
)
def test_invalid_x0_raises(pipe, arguments):
    with expect_error("x0 must|shape"):
        pipe.sample(**arguments)


def test_user_control_gets_all_particles_in_each_call():
    batch_sizes = set()

    def record_batch_size(x, *arguments):
        batch_sizes.add(len(x))
        return compute_stochastic_control(x, *arguments)

    sample_with_control(record_batch_size, count=4_100)
    assert batch_sizes == {4_100}


def test_seed_determines_the_random_numbers_of_a_control():
    first, repeated, other = (sample_with_control(compute_stochastic_control, k) for k in (1, 1, 2))
    assert torch.equal(first, repeated)
    assert not torch.equal(first, other)


def test_stochastic_control_leaves_the_global_generators_unchanged():
    torch_state, python_state = torch.get_rng_state(), random.getstate()
    sample_with_control(compute_stochastic_control)
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert random.getstate() == python_state


@pytest.fixture(scope="module")
def torchcfm_model():
    """The velocity of a trained TorchCFM perceptron, its training points, and its pipeline."""
    from torchcfm import ConditionalFlowMatcher
    from torchcfm.models import MLP

    with seed_torch(0):
        points = 5 + torch.randn(400, 2) * torch.tensor([1, 0.3])
        network, matcher = MLP(2, time_varying=True), ConditionalFlowMatcher()
        optimizer = torch.optim.Adam(network.parameters(), 1e-2)
        for _ in range(150):
            x0 = torch.randn_like(points)
            t, x, target = matcher.sample_location_and_conditional_flow(x0, points)
            optimizer.zero_grad()
            (network(torch.cat([x, t[:, None]], dim=1)) - target).square().mean().backward()
            optimizer.step()

    def compute_velocity(x, t, label=None):
        return network(torch.cat([x, torch.full((len(x), 1), float(t))], dim=1))

    pipe = Pipeline.from_flow(compute_velocity, points, lambda x: (x[:, 0] - 5).tanh())
    return compute_velocity, points, pipe


@pytest.mark.integration
def test_torchcfm_model_samples_as_in_torchdiffeq(torchcfm_model):
    from torchdiffeq import odeint

    velocity, points, pipe = torchcfm_model
    run, times = pipe.sample(256), torch.tensor([0.0, 1.0])
    assert_close(run.path[0], sample_normal(256, 2, 0))
    path = odeint(lambda t, x: velocity(x, t.detach()), run.path[0], times, rtol=1e-5, atol=1e-5)
    assert (run.points - path[-1]).norm(dim=1).mean() < 0.02
    assert_close(run.points.std(dim=0), points.std(dim=0), atol=0.35, rtol=0)


@pytest.mark.integration
def test_soft_steering_raises_the_reward_of_a_torchcfm_model(torchcfm_model):
    *_, pipe = torchcfm_model
    assert pipe.sample(256, alpha=1.0).reward.mean() > pipe.sample(256).reward.mean() + 0.2


@pytest.mark.integration
def test_dps_on_a_torchcfm_model_is_scored(torchcfm_model):
    *_, pipe = torchcfm_model
    assert 0.3 < evaluate(pipe.with_rival("denoised"), lams=[20], particles=32).captured[20] <= 1
