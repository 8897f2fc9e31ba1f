from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch

from smallfm.core.seeding import create_generator
from smallfm.training.rl import sac
from smallfm.training.rl.config import RLConfig
from smallfm.training.rl.policies import compute_squashed_log_density
from tests.support.pendulum import EPISODE_LENGTH, INITIAL_STATES, compute_mean_return


class TargetReached(Exception):
    pass


def estimate_actor_gradient(compute_loss):
    mean, log_std = torch.tensor([[0.4, -0.8], [-0.5, 0.1]], requires_grad=True).split(1)
    loss = compute_loss(
        mean.expand(200_000, 2),
        log_std.expand(200_000, 2),
        critic=lambda actions: (3 * actions).sin().sum(-1),
        alpha=0.7,
        generator=create_generator(0),
    )
    return torch.cat(torch.autograd.grad(loss, [mean, log_std]))


def test_reinforce_and_reparameterised_gradients_have_the_same_mean():
    expected = estimate_actor_gradient(sac.compute_reparameterised_loss)
    assert expected.abs().min() > 0.05
    actual = estimate_actor_gradient(sac.compute_reinforce_loss)
    torch.testing.assert_close(actual, expected, atol=0.015, rtol=0)


@pytest.mark.parametrize(("mean", "log_std"), [(0.0, 0.0), (1.2, -1.0), (-0.5, -3.0)])
def test_squashed_density_integrates_to_one(mean, log_std):
    actions = torch.linspace(-1, 1, 200_001, dtype=torch.float64)[1:-1, None]
    z, log_std = actions.atanh(), torch.tensor(log_std)
    density = compute_squashed_log_density(z, (z - mean) / log_std.exp(), log_std).exp()
    assert torch.trapezoid(density, actions[:, 0]).item() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("gradient", sac.ACTOR_LOSSES)
def test_training_does_not_use_the_global_generator(gradient):
    state = torch.get_rng_state()
    sac.train(gym.make("Pendulum-v1"), RLConfig(steps=2, random_steps=2), gradient)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.integration
@pytest.mark.parametrize("gradient", sac.ACTOR_LOSSES)
def test_sac_reaches_a_mean_return_of_minus_200_on_pendulum(gradient):
    def stop_at_target(step_count, policy):
        act = partial(policy.act, deterministic=True)
        if step_count % 250 == 0 and compute_mean_return(act) >= -200:
            raise TargetReached

    with pytest.raises(TargetReached):
        sac.train(gym.make("Pendulum-v1"), RLConfig(), gradient, stop_at_target)


@pytest.mark.integration
def test_vectorized_pendulum_matches_gymnasium():
    def act(observations):
        return np.clip(-2 * observations[:, 1:2] - observations[:, 2:], -2, 2)

    env, expected = gym.make("Pendulum-v1").unwrapped, 0
    for angle, velocity in INITIAL_STATES:
        env.state = np.array([angle, velocity])
        observation = np.array([np.cos(angle), np.sin(angle), velocity])
        for _ in range(EPISODE_LENGTH):
            observation, reward, *_ = env.step(act(observation[None])[0])
            expected += reward / len(INITIAL_STATES)
    assert compute_mean_return(act) == pytest.approx(expected, rel=1e-3)
