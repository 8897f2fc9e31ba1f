"""Soft Q-learning: Q(s, a) ← r + γ · α log mean exp(Q′(s′, ·)/α), for discrete actions.

Haarnoja et al., 2017: https://arxiv.org/abs/1702.08165
"""

import copy
from collections.abc import Callable
from functools import partial

import gymnasium as gym
from torch import Tensor
from torch.nn import functional as F

from smallfm.core.errors import SmallFMError
from smallfm.core.seeding import create_generator

from ..loop import Schedule, fit_module
from ..randomness import create_module, draw_uniform
from .config import RLConfig
from .policies import PolicyConfig, SoftQPolicy
from .replay_buffer import EpisodeReturns, ReplayBuffer

DEFAULT_ALPHA = 0.1
EPSILON = 0.1  # the probability of a uniformly random action, without which α = 0 never explores


def train(
    env: gym.Env,
    config: RLConfig = RLConfig(),
    initial_policy: SoftQPolicy | None = None,
    callback: Callable[[int, SoftQPolicy], None] | None = None,
) -> tuple[SoftQPolicy, EpisodeReturns]:
    """Train a new policy, or a copy of `initial_policy`.

    `callback(step_count, policy)` is called before each update.
    """
    space = env.action_space
    if not isinstance(space, gym.spaces.Discrete):
        raise SmallFMError(f"Soft Q-learning needs discrete actions, not {space}. Use sac.")
    generator, buffer = create_generator(config.seed), ReplayBuffer(env, config)
    alpha, first_action = DEFAULT_ALPHA if config.alpha is None else config.alpha, int(space.start)
    policy_config = PolicyConfig(
        "soft-q", buffer.observation_size, int(space.n), config.width, alpha, (first_action,), ()
    )
    policy = copy.deepcopy(initial_policy) or create_module(
        partial(SoftQPolicy, policy_config), generator
    )
    target_q = copy.deepcopy(policy.q).requires_grad_(False)

    def compute_loss() -> Tensor:
        if callback:
            callback(buffer.step_count, policy)
        if draw_uniform(generator) < EPSILON:
            buffer.collect_transition(space.sample())
        else:
            buffer.collect_transition(policy.act(buffer.observation, generator=generator))
        target_q.update_towards(policy.q, config.target_update_rate)
        state, action, reward, next_state, mask = buffer.sample_batch(config.batch_size, generator)
        next_value = policy.compute_value(target_q(next_state)[0])[:, None]
        target = reward + config.discount * mask * next_value
        return F.mse_loss(policy.q(state)[0].gather(1, action.long() - first_action), target)

    schedule = Schedule(config.steps, config.learning_rate, warmup_fraction=0)
    fit_module("soft Q-function", policy, compute_loss, schedule)
    return policy, buffer.returns
