"""Couplings, which pair noise with data, and a test for the independent one.

The score is a function of the velocity only under independent coupling. In that case
v(x_t, t) = E[x₁ − x₀ | x_t]. So with the flow's own samples as x₁ and fresh noise as x₀, the
residual x₁ − x₀ − v is uncorrelated with every function of x_t.
"""

from typing import Protocol

import torch
from torch import Generator, Tensor

from smallfm.core.types import Field
from smallfm.flow.noise import sample_normal
from smallfm.flow.paths import LINEAR_PATH

# The ratios of t · x₁ to (1 − t) · x₀, in standard deviations, at which the residual is tested.
SIGNAL_TO_NOISE_RATIOS = (0.25, 0.5, 1.0, 2.0, 4.0)
# Flows trained with --quick reach 0.13 and 0.23, and optimal transport between Gaussians 0.52.
MAX_POOLED_CORRELATION = 0.15
MAX_COORDINATE_CORRELATION = 0.3
NOISE_SEED = 2_718_281_828


class Coupling(Protocol):
    def sample_noise(self, x1: Tensor, generator: Generator) -> Tensor:
        """An x₀ for each row of `x1`, with the marginal distribution N(0, I)."""


class IndependentCoupling:
    def sample_noise(self, x1: Tensor, generator: Generator) -> Tensor:
        return torch.randn(x1.shape, generator=generator, dtype=x1.dtype, device=x1.device)


def has_independent_coupling(flow: Field, samples: Tensor) -> bool:
    """Whether `flow`, which transports N(0, I) to `samples` (n, d), passes the residual test."""
    pooled, per_coordinate = measure_residual_correlation(flow, samples)
    return pooled <= MAX_POOLED_CORRELATION and per_coordinate <= MAX_COORDINATE_CORRELATION


def measure_residual_correlation(flow: Field, x1: Tensor) -> tuple[float, float]:
    """The residual's largest multiple correlation with x_t and v: pooled, and in one coordinate.

    The second also counts the residual's mean.
    """
    x0 = sample_normal(len(x1), x1.shape[1], NOISE_SEED).to(x1)
    deviation = float(x1.var(dim=0).mean().sqrt())
    pooled, per_coordinate = [], []
    for ratio in SIGNAL_TO_NOISE_RATIOS:
        t = ratio / (ratio + max(deviation, 1e-2))
        x = LINEAR_PATH.interpolate(x0, x1, t)
        v = flow(x, t)
        residual = (LINEAR_PATH.compute_target_velocity(x0, x1) - v).T.double()[..., None]
        features = torch.stack([torch.ones_like(x), x, v], dim=2).transpose(0, 1).double()
        fitted = features @ (torch.linalg.pinv(features, rtol=1e-4) @ residual)
        pooled.append((fitted.var(dim=1).sum() / residual.var(dim=1).sum().clamp(min=1e-24)).sqrt())
        per_coordinate.append(fitted.norm(dim=1) / residual.norm(dim=1).clamp(min=1e-12))
    return float(torch.stack(pooled).max()), float(torch.cat(per_coordinate).max())
