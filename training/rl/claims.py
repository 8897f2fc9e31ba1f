"""An experiment on three claims for entropy regularization, with soft Q-learning in the maze.

The baseline is the same algorithm at α = 0. Each policy is evaluated exactly, by propagating its
state distribution through the MDP.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from smallfm.render import charts
from smallfm.scenes.theme import CLASS_COLOURS
from smallfm.soft import Game, games

from . import soft_q
from .config import RLConfig
from .environments import GameEnv
from .policies import SoftQPolicy

ALPHAS = {"soft, α = 0.3": 0.3, "hard, α = 0": 0.0}
PRETRAINING_CONFIG = RLConfig(steps=8_000, learning_rate=3e-3)
ADAPTATION_CONFIG = RLConfig(steps=3_000, learning_rate=3e-3, random_steps=1)
PERTURBATION_PROBABILITY = 0.3
EVALUATION_INTERVAL = 50
MIN_SUCCESS_RATE = 0.9

CELLS = games.parse_maze()
WALL_COLUMN = int(np.argwhere(CELLS == "#")[0, 1])
UPPER_ROWS = slice(len(CELLS) // 2)
LOWER_ROWS = slice(len(CELLS) // 2, None)


@dataclass(frozen=True)
class TrialResult:
    """One seed's metrics. The command prints these field names.

    `rarer_route` is the percentage of wall crossings on the less used side, `pushed_steps` the
    expected episode length under perturbation, and `adapting_steps` the training steps needed
    after the preferred side is blocked.
    """

    rarer_route: float
    pushed_steps: float
    adapting_steps: float


METRIC_TITLES = {
    "rarer_route": "Keeps several solutions\n% on the rarer route ↑",
    "pushed_steps": "Recovers from pushes\nsteps to the goal ↓",
    "adapting_steps": "Adapts to a closed route\ntraining steps ↓",
}


def evaluate_claims(path: Path, seed_count: int) -> dict[str, list[TrialResult]]:
    """Run a trial for each α and seed, and plot all results to `path`."""
    with charts.write_chart(path, 1, len(METRIC_TITLES), (1500, 520)) as panels:
        results = {
            name: [run_trial(alpha, seed) for seed in range(seed_count)]
            for name, alpha in ALPHAS.items()
        }
        offsets = np.linspace(-0.2, 0.2, seed_count)
        for axes, (metric, title) in zip(panels, METRIC_TITLES.items(), strict=True):
            for index, trials in enumerate(results.values()):
                values, colour = [getattr(trial, metric) for trial in trials], CLASS_COLOURS[index]
                axes.bar(index, np.median(values), 0.6, color=colour, alpha=0.3)
                axes.plot(index + offsets, values, "o", color=colour, clip_on=False)
            axes.set_xticks(range(len(results)), list(results))
            charts.set_titles(axes, title)
    return results


def run_trial(alpha: float, seed: int) -> TrialResult:
    """Pretrain one policy, and measure all three metrics."""
    game = games.monkey()
    policy, _ = soft_q.train(GameEnv(game), replace(PRETRAINING_CONFIG, alpha=alpha, seed=seed))
    crossings = _compute_occupancy(policy, game).sum(axis=0).reshape(CELLS.shape)[:, WALL_COLUMN]
    upper, lower = crossings[UPPER_ROWS].sum(), crossings[LOWER_ROWS].sum()
    random_move, weight = game.transitions.mean(axis=1, keepdims=True), PERTURBATION_PROBABILITY
    perturbed = replace(game, transitions=(1 - weight) * game.transitions + weight * random_move)
    preferred_rows = UPPER_ROWS if upper > lower else LOWER_ROWS
    return TrialResult(
        rarer_route=100 * min(upper, lower) / max(upper + lower, 1e-12),
        pushed_steps=_compute_occupancy(policy, perturbed)[:-1].sum(),
        adapting_steps=_count_adaptation_steps(policy, preferred_rows, seed),
    )


def _count_adaptation_steps(policy: SoftQPolicy, blocked_rows: slice, seed: int) -> int:
    """Extend the wall over `blocked_rows`, and count the steps to reach `MIN_SUCCESS_RATE`."""
    cells = CELLS.copy()
    cells[blocked_rows, WALL_COLUMN] = "#"
    game, successful_steps = games.monkey(tuple(map("".join, cells))), []

    def record_success(step: int, current_policy: SoftQPolicy) -> None:
        if (
            step % EVALUATION_INTERVAL == 1
            and _compute_occupancy(current_policy, game)[-1].sum() < 1 - MIN_SUCCESS_RATE
        ):
            successful_steps.append(step - 1)

    soft_q.train(GameEnv(game), replace(ADAPTATION_CONFIG, seed=seed), policy, record_success)
    return min(successful_steps, default=ADAPTATION_CONFIG.steps)


@torch.no_grad()
def _compute_occupancy(policy: SoftQPolicy, game: Game) -> np.ndarray:
    """Return the probability of each non-terminal state at each step, (horizon + 1, S)."""
    q = policy.q(torch.eye(CELLS.size))[0].double()
    action_probabilities = (q / max(policy.config.alpha, 1e-9)).softmax(dim=1).numpy()
    transitions = np.einsum("sa,san->sn", action_probabilities, game.transitions) * ~game.terminal
    occupancy = [game.start]
    for _ in range(game.horizon):
        occupancy.append(occupancy[-1] @ transitions)
    return np.array(occupancy)
