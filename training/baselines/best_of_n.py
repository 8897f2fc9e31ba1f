"""Best-of-N: draw N samples of the flow, and keep the one with the highest reward.

Beirami et al., 2024: https://arxiv.org/abs/2401.01879

Its distribution is p · N F(r)^(N − 1), where F is the CDF of the reward under p. It depends only
on the order of the rewards, so α has no effect.
"""

from dataclasses import dataclass

import torch
from torch import Generator

from smallfm.core.registry import register_method
from smallfm.core.validation import validate_int

from .base import Samples, SamplingBaseline, sample_ode

MAX_CANDIDATE_COUNT = 1_024


@dataclass(frozen=True, kw_only=True)
class BestOfNConfig:
    """`strength` is N, the number of candidates for each sample."""

    strength: int = 4

    def __post_init__(self) -> None:
        validate_int(
            "strength, which is the N of best-of-N,", self.strength, 1, MAX_CANDIDATE_COUNT
        )


@register_method("best-of-n")
class BestOfN(SamplingBaseline[BestOfNConfig]):
    """Its samples are unweighted."""

    config_type = BestOfNConfig
    depends_on_coupling = False

    def sample(self, sample_count: int, generator: Generator) -> Samples:
        shape = sample_count, self.config.strength
        candidates = sample_ode(self.flow, shape[0] * shape[1], self.problem.dim, generator)
        best_indices = self.compute_reward(candidates).reshape(shape).argmax(dim=1)
        return Samples(candidates.unflatten(0, shape)[torch.arange(sample_count), best_indices])
