from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from smallfm.soft import games, solve
from smallfm.soft.tabular import BACKUPS
from tests.support.helpers import expect_error


def create_random_mdp(seed, state_count=3, action_count=2):
    """Return transitions, of which one is deterministic, rewards and an initial distribution."""
    generator = np.random.default_rng(seed)
    transitions = generator.dirichlet(np.ones(state_count), (state_count, action_count))
    transitions[0, 0] = np.eye(state_count)[1]
    rewards = generator.normal(size=(state_count, action_count))
    return transitions, rewards, generator.dirichlet(np.ones(state_count))


def normalize(weights):
    return weights / weights.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize(
    ("alpha", "backup", "buy_value", "buy_probability"),
    [
        (1, "optimistic", -154.605170186, 1.0),
        (10, "optimistic", -196.006856635, 0.598522911),
        (1, "variational", -249, 5.2429e-22),
        (10, "variational", -249, 0.007391541),
    ],
)
def test_lottery_matches_the_closed_form(alpha, backup, buy_value, buy_probability):
    plan = games.lottery().solve(alpha, backup)
    assert_allclose(plan.q[0, 0], [-200, buy_value], atol=1e-9, rtol=0)
    tolerance = min(1e-9, buy_probability * 1e-4)
    assert plan.policy[0, 0, games.BUY] == pytest.approx(buy_probability, abs=tolerance)


@given(st.integers(0, 9999), st.floats(0.3, 5))
def test_messages_and_marginals_equal_enumeration(seed, alpha):
    p, r, start = create_random_mdp(seed)
    horizon = 3
    plan = solve(p, r, horizon, alpha, "optimistic", start=start)
    posterior, forward = np.zeros((2, horizon, 3))
    action_posterior = np.zeros((horizon, 3, 2))
    for s, a in product(product(range(3), repeat=horizon), product(range(2), repeat=horizon)):
        prior = start[s[0]] * np.prod(p[s[:-1], a[:-1], s[1:]]) / 2**horizon
        likelihoods = np.exp(r[s, a] / alpha)
        for t in range(horizon):
            posterior[t, s[t]] += prior * likelihoods.prod()
            action_posterior[t, s[t], a[t]] += prior * likelihoods.prod()
            forward[t, s[t]] += prior * likelihoods[:t].prod()
    assert_allclose(np.exp(plan.log_backward), posterior / forward)
    assert_allclose(np.exp(plan.log_forward), normalize(forward))
    assert_allclose(plan.marginals, normalize(posterior))
    assert_allclose(plan.marginals, normalize(np.exp(plan.log_forward + plan.log_backward)))
    assert_allclose(plan.policy, normalize(action_posterior))


@given(st.integers(0, 9999), st.floats(0.1, 5), st.floats(0, 1))
def test_variational_value_is_return_minus_kl_from_the_prior(seed, alpha, discount):
    p, r, start = create_random_mdp(seed)
    plan = solve(p, r, 5, alpha, discount=discount, start=start)
    regularized_rewards = (plan.policy * (r - alpha * np.log(2 * plan.policy))).sum(axis=2)
    expected = discount ** np.arange(5) @ (plan.marginals * regularized_rewards).sum(axis=1)
    assert start @ plan.v[0] == pytest.approx(expected)


@pytest.mark.parametrize("backup", BACKUPS)
def test_sampled_trajectories_follow_the_marginals_and_dynamics(backup):
    p, r, start = create_random_mdp(1)
    plan = solve(p, r, 4, 0.5, backup, start=start)
    states, actions = plan.sample(20_000, seed=0)
    assert_allclose(np.eye(3)[states[:, :-1]].mean(axis=0), plan.marginals, atol=0.015)
    assert (p[states[:, :-1], actions, states[:, 1:]] > 0).all()


@pytest.mark.parametrize("backup", BACKUPS)
@pytest.mark.parametrize("alpha", [1e-6, 1e6])
def test_extreme_temperatures_are_numerically_stable(backup, alpha):
    p, r, start = create_random_mdp(2)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        plan = solve(p, 1000 * r, 30, alpha, backup, start=start)
        for probabilities in (plan.policy, plan.marginals, np.exp(plan.log_forward)):
            assert_allclose(probabilities.sum(axis=-1), 1)


@pytest.mark.parametrize("backup", ["optimistic", "variational"])
def test_high_temperature_gives_the_uniform_policys_value(backup):
    p, r, _ = create_random_mdp(3)
    expected = r.mean(axis=1) + p.mean(axis=1) @ r.mean(axis=1)
    assert_allclose(solve(p, r, 2, 1e12, backup).v[0], expected, atol=1e-10)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({"backup": "hard"}, 1e-9), ({"alpha": 1e-6, "terminal": [5, 7, 11, 12, 15]}, 2e-4)],
)
def test_frozen_lake_has_its_known_optimal_value(options, tolerance):
    outcomes = gym.make("FrozenLake-v1").unwrapped.P
    p, r = np.zeros((16, 4, 16)), np.zeros((16, 4))
    for s, a in product(range(16), range(4)):
        for probability, next_state, reward, _ in outcomes[s][a]:
            p[s, a, next_state] += probability
            r[s, a] += probability * reward
    assert solve(p, r, 100, **options).v[0, 0] == pytest.approx(0.744190288, abs=tolerance)


def test_maze_policy_rarely_reaches_the_goal_at_high_temperature():
    game = games.monkey()
    assert game.solve(100).marginals[-1] @ game.terminal < 0.1


def test_maze_policy_takes_both_shortest_paths_at_low_temperature():
    game = games.monkey()
    marginals = game.solve(0.01).marginals
    assert marginals[14] @ game.terminal == pytest.approx(1)
    crossings = marginals.sum(axis=0).reshape(games.parse_maze().shape)[:, 5]
    assert crossings[[1, 7]] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"transitions": np.full((3, 2, 3), 0.3)}, r"transitions\[0, 0\] must be probabilities"),
        ({"transitions": np.tile([1.5, -0.5, 0], (3, 2, 1))}, "minimum is -0.5"),
        ({"transitions": np.ones((3, 2))}, r"\(S, A, S\)"),
        ({"rewards": np.full((3, 2), np.nan)}, "finite"),
        ({"start": [1, 1, 0]}, "start must be probabilities"),
        ({"terminal": [3]}, "terminal"),
        ({"terminal": [0, 0, 1]}, "True and False"),
        ({"alpha": 0}, "alpha"),
        ({"horizon": 10**9}, "horizon"),
        ({"backup": "soft"}, "variational, optimistic, hard"),
        ({"backup": "optimistic", "discount": 0.9}, "no discount"),
    ],
)
def test_invalid_argument_is_rejected(overrides, message):
    p, r, _ = create_random_mdp(0)
    with expect_error(message):
        solve(**{"transitions": p, "rewards": r, "horizon": 2} | overrides)
