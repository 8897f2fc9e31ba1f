"""Time to a mean return of −200 on Pendulum-v1, against Stable-Baselines3."""

import sys
import time
from contextlib import suppress
from functools import partial
from statistics import median

import gymnasium as gym
lazy from stable_baselines3 import SAC

from benchmarks.timing import print_table, time_interleaved
from smallfm.training.rl import sac
from smallfm.training.rl.config import RLConfig
from tests.support.pendulum import compute_mean_return

ENVIRONMENT = "Pendulum-v1"
TARGET_RETURN = -200
EVALUATION_INTERVAL = 250
SEED_COUNT = 5
THROUGHPUT_STEPS = 500
THROUGHPUT_ROUNDS = 11
MATCHED_HYPERPARAMETERS = {
    "learning_rate": lambda remaining_fraction: RLConfig.learning_rate * remaining_fraction,
    "gamma": RLConfig.discount,
    "tau": RLConfig.target_update_rate,
    "batch_size": RLConfig.batch_size,
    "learning_starts": RLConfig.random_steps,
    "ent_coef": f"auto_{sac.INITIAL_ALPHA}",
    "policy_kwargs": {"net_arch": [RLConfig.width] * 2},
}


class TargetReached(Exception):
    """Stops a training from within its callback."""


class TrainingMonitor:
    """Evaluates the policy at intervals, and excludes that time from `seconds`."""

    def __init__(self):
        self.seconds = 0.0
        self.step_count = 0
        self.has_reached_target = False
        self._resume_time = time.perf_counter()

    def check_policy(self, step_count, act):
        if step_count % EVALUATION_INTERVAL:
            return
        self.seconds += time.perf_counter() - self._resume_time
        self.step_count = step_count
        self.has_reached_target = compute_mean_return(act) >= TARGET_RETURN
        if self.has_reached_target:
            raise TargetReached
        self._resume_time = time.perf_counter()

    def __str__(self):
        return f"{self.step_count:,}{'' if self.has_reached_target else ' (not reached)'}"


def train_smallfm(seed, monitor, gradient="reparameterised"):
    def on_step(step_count, policy):
        monitor.check_policy(step_count, partial(policy.act, deterministic=True))

    sac.train(gym.make(ENVIRONMENT), RLConfig(seed=seed), gradient, on_step)


def create_baseline_agent(seed, **hyperparameters):
    return SAC("MlpPolicy", ENVIRONMENT, seed=seed, device="cpu", **hyperparameters)


def train_baseline(seed, monitor, **hyperparameters):
    agent = create_baseline_agent(seed, **hyperparameters)

    def on_step(*_):
        monitor.check_policy(agent.num_timesteps, lambda x: agent.predict(x, deterministic=True)[0])
        return True  # continue

    agent.learn(RLConfig.steps, on_step)


TRAINERS = {
    "smallfm": train_smallfm,
    "smallfm, REINFORCE gradient": partial(train_smallfm, gradient="reinforce"),
    "Stable-Baselines3, rate 10⁻³": partial(train_baseline, learning_rate=1e-3),
    "Stable-Baselines3, our settings": partial(train_baseline, **MATCHED_HYPERPARAMETERS),
}


def measure_steps_per_second():
    """Interleave runs of equal length, since the runs to the target are short and unequal."""
    step_count = THROUGHPUT_STEPS + RLConfig.random_steps
    jobs = [
        lambda seed: sac.train(gym.make(ENVIRONMENT), RLConfig(THROUGHPUT_STEPS, seed=seed)),
        lambda seed: create_baseline_agent(seed, **MATCHED_HYPERPARAMETERS).learn(step_count),
    ]
    return [step_count / seconds for seconds in time_interleaved(jobs, THROUGHPUT_ROUNDS)]


def main():
    create_baseline_agent(0).learn(110)  # warm-up
    monitors = {name: [] for name in TRAINERS}
    for seed in range(SEED_COUNT):
        for name, train in TRAINERS.items():
            monitors[name].append(monitor := TrainingMonitor())
            with suppress(TargetReached):
                train(seed, monitor)
            print(f"{name}, seed {seed}: {monitor}", file=sys.stderr)
    rows = (
        (name, f"{median(run.seconds for run in runs):.1f} s", "; ".join(map(str, runs)))
        for name, runs in monitors.items()
    )
    print_table(("learner", "median time", "steps for each seed"), rows)
    rate, baseline_rate = measure_steps_per_second()
    print(
        f"Steps a second at our settings: {rate:.0f} and {baseline_rate:.0f}"
        f" ({rate / baseline_rate:.1f}×)."
    )
