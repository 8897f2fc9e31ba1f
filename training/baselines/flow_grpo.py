"""Flow-GRPO: a clipped policy gradient on the SDE's Gaussian steps. It needs no gradient of r.

Liu et al., 2025: https://arxiv.org/abs/2505.05470

It maximizes E[A] − β KL(fine-tuned ‖ reference) over trajectories, where the advantage A is the
reward standardized within its group. So the SDE's temperature is β times the standard deviation of
the fine-tuned rewards, and not α. Samples then come from the ODE, which has the fine-tuned SDE's
distribution only at the memoryless noise level. The paper's level is half of that.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from smallfm.core.registry import METHODS, register_method
from smallfm.flow.sde import SDESolver

from ..loop import Schedule
from ..randomness import draw_normal, draw_permutation
from .base import sample_ode
from .residual import ResidualBaseline, ResidualConfig, ResidualVelocity

MIN_REWARD_STD = 1e-12  # for a group whose rewards are all equal
MAX_LOG_RATIO = 20


@dataclass(frozen=True, kw_only=True)
class FlowGRPOConfig(ResidualConfig):
    """A group has `group_size` trajectories of `sde_steps` steps. `clip_range` is PPO's ε."""

    schedule: Schedule = Schedule(steps=640, learning_rate=5e-3)
    group_size: int = 512
    sde_steps: int = 16
    noise_level: float = 0.7
    clip_range: float = 0.2


class PolicyBatch(NamedTuple):
    """One row for each stochastic step of each trajectory.

    A residual velocity shifts the step's mean by `gain` times itself, in standard deviations.
    `old_shift` is that shift under the policy that sampled the step, and `noise` the step's ε.
    """

    x: Tensor
    t: Tensor
    gain: Tensor
    old_shift: Tensor
    noise: Tensor
    advantage: Tensor


@register_method("flow-grpo")
class FlowGRPO(ResidualBaseline[FlowGRPOConfig]):
    """Its KL weight is β = α / (strength · the standard deviation of the reference's rewards)."""

    config_type = FlowGRPOConfig
    title = METHODS["flow-grpo"].title

    def iterate_losses(self, residual: ResidualVelocity, generator: Generator) -> Iterator[Tensor]:
        config = self.config
        samples = sample_ode(self.flow, config.group_size, self.problem.dim, generator)
        reward_std = max(float(self.compute_reward(samples).std()), MIN_REWARD_STD)
        kl_weight = self.alpha / (config.strength * reward_std)
        while True:
            group = self._sample_group(residual, generator)
            for rows in draw_permutation(generator, len(group.x)).chunk(config.updates_per_batch):
                batch = PolicyBatch(*(column[rows] for column in group))
                yield self._compute_loss(residual, batch, kl_weight)

    def _compute_loss(
        self, residual: ResidualVelocity, batch: PolicyBatch, kl_weight: float
    ) -> Tensor:
        shift = batch.gain * residual(batch.x, batch.t)
        new_noise = batch.noise + batch.old_shift - shift
        log_ratio = -(new_noise.square() - batch.noise.square()).sum(dim=1) / 2
        ratio = log_ratio.clamp(max=MAX_LOG_RATIO).exp()
        clipped_ratio = ratio.clamp(1 - self.config.clip_range, 1 + self.config.clip_range)
        surrogate = torch.minimum(ratio * batch.advantage, clipped_ratio * batch.advantage)
        kl = shift.square().sum(dim=1) / 2
        return (kl_weight * kl - surrogate).mean() / (1 + kl_weight)

    @torch.no_grad()
    def _sample_group(self, residual: ResidualVelocity, generator: Generator) -> PolicyBatch:
        config, residual_by_time = self.config, {}

        def record_velocity(x: Tensor, t: float) -> Tensor:
            residual_by_time[t] = residual(x, t)
            return self.flow(x, t) + residual_by_time[t]

        x0 = draw_normal(generator, config.group_size, self.problem.dim)
        # The policy's density is Gaussian in the current velocity only for a first-order step.
        solver = SDESolver(config.sde_steps, config.noise_level, second_order=False)
        transitions = list(solver.iterate_transitions(record_velocity, x0, generator))
        rewards = self.compute_reward(transitions[-1].next_x)
        advantage = (rewards - rewards.mean()) / rewards.std().clamp(min=MIN_REWARD_STD)
        rows = []
        for step, x, noise, _ in transitions:
            if step.noise_std:
                t = x.new_full((len(x),), step.t)
                gain = x.new_full((len(x), 1), step.x1_weight * (1 - step.t) / step.noise_std)
                rows.append((x, t, gain, gain * residual_by_time[step.t], noise, advantage))
        return PolicyBatch(*(torch.cat(column) for column in zip(*rows, strict=True)))
