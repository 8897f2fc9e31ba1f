"""Soft actor-critic, for continuous actions (Haarnoja et al.: https://arxiv.org/abs/1812.05905).

    critics:  Q(s, a) ← r + γ (min Q′(s′, a′) − α log π(a′ | s′))
    actor:    minimize E[α log π(a | s) − min Q(s, a)]
    α:        fixed, or tuned so that the policy's entropy is −1 per action dimension

One backward pass serves all three, because each loss treats the others' parameters as constants.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import torch
from torch import Generator, Tensor, nn
from torch.nn import functional as F

from smallfm.core.errors import SmallFMError
from smallfm.core.seeding import create_generator, use_generator
from smallfm.core.validation import validate_choice

from ..loop import Schedule, fit_module
from ..randomness import draw_normal
from .config import RLConfig
from .policies import (
    Ensemble,
    PolicyConfig,
    SquashedPolicy,
    compute_squashed_log_density,
    to_batch,
)
from .replay_buffer import EpisodeReturns, ReplayBuffer

INITIAL_ALPHA = 0.2
REINFORCE_SAMPLE_COUNT = 4

Critic = Callable[[Tensor], Tensor]
"""Maps actions (..., n, A) in [−1, 1] to Q (..., n)."""


def compute_reparameterised_loss(
    mean: Tensor, log_std: Tensor, critic: Critic, alpha: float, generator: Generator
) -> Tensor:
    """Return the actor's loss, whose gradient passes through the action and the critic."""
    action, log_density = _sample_actions(mean, log_std, generator)
    return -critic(action).sub(log_density, alpha=alpha).mean()


def compute_reinforce_loss(
    mean: Tensor, log_std: Tensor, critic: Critic, alpha: float, generator: Generator
) -> Tensor:
    """Return a surrogate with gradient E[∇log π · (α log π − Q − b)], for a leave-one-out b."""
    count = REINFORCE_SAMPLE_COUNT
    z = (mean + log_std.exp() * draw_normal(generator, count, *mean.shape)).detach()
    log_density = compute_squashed_log_density(z, (z - mean) / log_std.exp(), log_std)
    cost = (alpha * log_density - critic(z.tanh())).detach()
    centred_cost = (cost - cost.mean(dim=0)) * count / (count - 1)
    return (log_density * centred_cost).mean()


ACTOR_LOSSES = {
    "reparameterised": compute_reparameterised_loss,
    "reinforce": compute_reinforce_loss,
}


def train(
    env: gym.Env,
    config: RLConfig = RLConfig(),
    gradient: str = "reparameterised",
    callback: Callable[[int, SquashedPolicy], None] | None = None,
) -> tuple[SquashedPolicy, EpisodeReturns]:
    """Train a policy. `callback(step_count, policy)` is called before each update."""
    compute_actor_loss = ACTOR_LOSSES[validate_choice("gradient", gradient, ACTOR_LOSSES)]
    space = env.action_space
    if not isinstance(space, gym.spaces.Box) or not space.is_bounded():
        raise SmallFMError(f"SAC needs bounded continuous actions, not {space}. Try soft-q.")
    low, high = (torch.tensor(np.ravel(bound)).float() for bound in (space.low, space.high))
    centre, half_range = (low + high) / 2, ((high - low) / 2).clamp(min=1e-12)
    generator, buffer = create_generator(config.seed), ReplayBuffer(env, config)
    alpha, action_size = INITIAL_ALPHA if config.alpha is None else config.alpha, len(low)
    sizes = (buffer.observation_size, action_size, config.width)
    policy_config = PolicyConfig("sac", *sizes, alpha, tuple(low.tolist()), tuple(high.tolist()))
    with use_generator(generator):
        policy = SquashedPolicy(policy_config)
        critics = Ensemble(2, buffer.observation_size + action_size, config.width, 1)
        log_alpha = nn.Parameter(torch.tensor(math.log(INITIAL_ALPHA)))
    target_critics = copy.deepcopy(critics).requires_grad_(False)

    def compute_loss() -> Tensor:
        nonlocal alpha
        if callback:
            callback(buffer.step_count, policy)
        state, action, reward, next_state, mask = buffer.sample_batch(config.batch_size, generator)
        target_critics.update_towards(critics, config.target_update_rate)
        with torch.no_grad():
            # The current observation is appended as the last row, which saves a policy call.
            next_state = torch.cat([next_state, to_batch(buffer.observation)])
            mean, log_std = policy.predict_gaussian(next_state)
            next_action, log_density = _sample_actions(mean, log_std, generator)
            next_q = _compute_min_q(target_critics, next_state, next_action)
            next_value = next_q.sub(log_density, alpha=alpha)[:-1, None]
            target = reward.addcmul(mask, next_value, value=config.discount)
        buffer.collect_transition(policy.rescale_actions(next_action[-1]).reshape(space.shape))
        q = critics(torch.cat([state, (action - centre) / half_range], dim=1))
        loss = F.mse_loss(q, target.expand_as(q)) + compute_actor_loss(
            *policy.predict_gaussian(state),
            partial(_compute_min_q, critics, state),
            alpha,
            generator,
        )
        if config.alpha is None:
            alpha = math.exp(log_alpha.item())
            loss = loss.add(log_alpha, alpha=action_size - log_density.mean().item())
        return loss

    modules = nn.ModuleList([policy, critics, nn.ParameterList([log_alpha])])
    schedule = Schedule(config.steps, config.learning_rate, warmup_fraction=0)
    fit_module("actor and critics", modules, compute_loss, schedule)
    policy.config = replace(policy.config, alpha=alpha)
    return policy, buffer.returns


def _sample_actions(mean: Tensor, log_std: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
    """Return actions in [−1, 1], and their log densities."""
    noise = torch.randn_like(mean, generator=generator)
    z = torch.addcmul(mean, log_std.exp(), noise)
    return z.tanh(), compute_squashed_log_density(z, noise, log_std)


def _compute_min_q(critics: Ensemble, states: Tensor, actions: Tensor) -> Tensor:
    """Return the minimum of the frozen critics, for states (n, S) and actions (..., n, A)."""
    pairs = torch.cat([states.expand(*actions.shape[:-1], -1), actions], dim=-1)
    return critics(pairs.flatten(0, -2), frozen=True).min(dim=0).values.view(actions.shape[:-1])
