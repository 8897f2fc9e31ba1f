from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image

from smallfm.core.seeding import create_generator
from smallfm.soft import Game
from smallfm.training.rl import claims, soft_q
from smallfm.training.rl.config import RLConfig
from smallfm.training.rl.environments import GameEnv
from smallfm.training.rl.replay_buffer import ReplayBuffer

# Two non-terminal states and a terminal one. The time limit truncates most episodes.
CHAIN = Game(
    transitions=np.eye(3)[[[0, 1], [0, 2], [2, 2]]],
    rewards=np.array([[0.2, 0], [0.1, 1], [0, 0]]),
    start=np.array([0.5, 0.5, 0]),
    terminal=np.array([False, False, True]),
    horizon=2,
)


def test_soft_q_learning_converges_to_the_tabular_solution():
    policy, _ = soft_q.train(GameEnv(CHAIN), RLConfig(steps=1200, alpha=0.5, discount=0.9))
    plan = replace(CHAIN, horizon=300).solve(0.5, discount=0.9)
    assert_allclose(policy.q(torch.eye(3)).detach()[0, :2], plan.q[0, :2], atol=0.01)
    generator = create_generator(0)
    actions = [policy.act([1, 0, 0], generator=generator) for _ in range(2000)]
    assert np.mean(actions) == pytest.approx(plan.policy[0, 0, 1], abs=0.04)


def test_truncation_is_not_stored_as_termination():
    buffer = ReplayBuffer(GameEnv(CHAIN), RLConfig())
    *_, next_state, non_terminal = buffer.sample_batch(500, create_generator(0))
    assert torch.equal(non_terminal[:, 0], 1 - next_state[:, 2])
    assert len(buffer.returns) >= RLConfig.random_steps / CHAIN.horizon


@pytest.mark.slow
def test_only_the_entropy_regularized_policy_uses_both_paths(tmp_path):
    soft, hard = claims.evaluate_claims(tmp_path / "claims.png", seed_count=3).values()
    assert max(trial.rarer_route for trial in soft) > 15
    assert max(trial.rarer_route for trial in hard) < 1
    assert Image.open(tmp_path / "claims.png").size == (1500, 520)
