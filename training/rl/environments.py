"""Gymnasium environments: registered ones by name, and tabular games."""

from typing import Any

import gymnasium as gym
import numpy as np

from smallfm.core.errors import SmallFMError, get_first_line
from smallfm.soft import Game


class GameEnv(gym.Env):
    """A tabular game as an environment, with its horizon as the time limit."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self.observation_space = gym.spaces.Discrete(len(game.rewards))
        self.action_space = gym.spaces.Discrete(game.rewards.shape[1])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.state, self.step_count = self._sample_state(self.game.start), 0
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        reward = float(self.game.rewards[self.state, action])
        self.state = self._sample_state(self.game.transitions[self.state, action])
        self.step_count += 1
        terminated = bool(self.game.terminal[self.state])
        return self.state, reward, terminated, self.step_count >= self.game.horizon, {}

    def _sample_state(self, probabilities: np.ndarray) -> int:
        return int(self.np_random.multinomial(1, probabilities).argmax())


def make_environment(name: str) -> gym.Env:
    try:
        env = gym.make(name)
    except (gym.error.Error, ImportError) as error:
        raise SmallFMError(
            f"Cannot make the environment {name}: {get_first_line(error)}"
        ) from error
    if not env.observation_space.is_np_flattenable:
        raise SmallFMError(f"The observations of the environment {name} have no fixed size.")
    return env
