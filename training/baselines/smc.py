"""Sequential Monte Carlo on the memoryless SDE, or Feynman–Kac steering.

Singhal et al., 2025: https://arxiv.org/abs/2501.06848

The intermediate potentials exp(strength · t · r(x̂₁)/α) estimate a particle's final weight, and
particles are resampled when the effective sample size is low. The potentials telescope to
exp(r/α), so the distribution converges to the tilted one at any strength as particles are added.
"""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from smallfm.core.registry import register_method
from smallfm.flow.sde import SDESolver

from .base import Samples, SamplingBaseline


@dataclass(frozen=True, kw_only=True)
class SMCConfig:
    """At `strength` 0 this is importance sampling.

    Particles are resampled when their effective fraction is below `resampling_threshold`.
    """

    strength: float = 1.0
    sde_steps: int = 48
    resampling_threshold: float = 0.7


@register_method("smc")
class SMC(SamplingBaseline[SMCConfig]):
    """Its samples are weighted."""

    config_type = SMCConfig

    def sample(self, sample_count: int, generator: Generator) -> Samples:
        config, device = self.config, generator.device
        x = torch.randn(sample_count, self.problem.dim, generator=generator, device=device)
        absorbed = x.new_zeros(sample_count)  # the log potentials at the last resampling

        def resample(t: float, predicted_x1: Tensor) -> Tensor | None:
            nonlocal absorbed
            log_potentials = config.strength * t * self.compute_reward(predicted_x1) / self.alpha
            weights = (log_potentials - absorbed).softmax(dim=0)
            if 1 / weights.square().sum() < config.resampling_threshold * sample_count:
                indices = resample_systematically(weights, generator)
                absorbed = log_potentials[indices]
                return indices
            return None

        solver = SDESolver(config.sde_steps)
        for transition in solver.iterate_transitions(self.flow, x, generator, resample):
            x = transition.next_x
        return Samples(x, (self.compute_reward(x) / self.alpha - absorbed).softmax(dim=0))


def resample_systematically(weights: Tensor, generator: Generator) -> Tensor:
    """Indices (n,) in which each particle appears n · weight times, rounded up or down."""
    count, device = len(weights), weights.device
    offset = torch.rand((), generator=generator, device=device)
    levels = (torch.arange(count, dtype=torch.float64, device=device) + offset) / count
    return torch.searchsorted(weights.double().cumsum(dim=0), levels).clamp(max=count - 1)
