"""A replay buffer that collects its transitions from a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Generator, Tensor

from ..randomness import draw_integers
from .config import RLConfig

MAX_BUFFER_ENTRIES = 100_000_000

EpisodeReturns = list[tuple[int, float]]
"""For each finished episode: the total step count at its end, and its return."""


class ReplayBuffer:
    """A ring buffer of transitions, prefilled with `config.random_steps` random actions."""

    def __init__(self, env: gym.Env, config: RLConfig) -> None:
        self.env = gym.wrappers.FlattenObservation(env)
        self.observation_size = gym.spaces.flatdim(env.observation_space)
        action_size = np.size(env.action_space.sample())
        self.column_sizes = [self.observation_size, action_size, 1, self.observation_size, 1]
        row_size = sum(self.column_sizes)
        capacity = min(config.steps + config.random_steps, MAX_BUFFER_ENTRIES // row_size)
        self.rows = np.zeros((capacity, row_size), np.float32)
        self.step_count, self.current_return = 0, 0.0
        self.returns: EpisodeReturns = []
        self.observation, _ = self.env.reset(seed=config.seed)
        self.env.action_space.seed(config.seed)
        for _ in range(config.random_steps):
            self.collect_transition(self.env.action_space.sample())

    def collect_transition(self, action: Any) -> None:
        """Step the environment. Truncation resets it, but is not stored as a termination."""
        next_observation, reward, terminated, truncated, _ = self.env.step(action)
        row = (self.observation, np.ravel(action), float(reward), next_observation, not terminated)
        self.rows[self.step_count % len(self.rows)] = np.hstack(row)
        self.step_count += 1
        self.current_return += float(reward)
        self.observation = next_observation
        if terminated or truncated:
            self.returns.append((self.step_count, self.current_return))
            self.current_return, self.observation = 0.0, self.env.reset()[0]

    def sample_batch(self, batch_size: int, generator: Generator) -> list[Tensor]:
        """Return observation, action, reward, next observation and non-terminal mask, each 2-D."""
        indices = draw_integers(generator, min(self.step_count, len(self.rows)), batch_size)
        batch = torch.from_numpy(self.rows).index_select(0, indices)
        return list(batch.split_with_sizes(self.column_sizes, 1))
