"""The sliced Wasserstein-1 distance between weighted point sets, in any dimension."""

import math

import torch
from torch import Tensor

from smallfm.flow.noise import sample_normal

DIRECTION_COUNT = 64
QUANTILE_COUNT = 512


def create_directions(dim: int) -> Tensor:
    """Fixed unit vectors (k, dim): evenly spaced in 2-D, and otherwise pseudo-random."""
    if dim == 2:
        angles = torch.arange(DIRECTION_COUNT, dtype=torch.float64) * math.pi / DIRECTION_COUNT
        return torch.stack([angles.cos(), angles.sin()], dim=1)
    vectors = sample_normal(DIRECTION_COUNT if dim > 1 else 1, dim, seed=0).double()
    return vectors / vectors.norm(dim=1, keepdim=True)


class SortedProjections:
    """Points (n, d) projected on each direction and sorted once, so that reweighting is cheap."""

    def __init__(self, points: Tensor) -> None:
        projected = create_directions(points.shape[1]) @ points.detach().cpu().double().T
        self.order = torch.from_numpy(projected.numpy().argsort(axis=1))  # faster than torch's
        self.values = projected.gather(1, self.order)

    def compute_quantiles(self, weights: Tensor | None = None) -> Tensor:
        """The mean of the quantile function Q over equal intervals of [0, 1], (k, QUANTILE_COUNT).

        Unlike Q at an interval's midpoint, the mean accounts for rare outliers.
        """
        direction_count, point_count = self.values.shape
        weights = torch.ones(point_count) if weights is None else weights
        mass = (weights.double() / weights.double().sum())[self.order]
        cdf, partial_moment = mass.cumsum(dim=1), (mass * self.values).cumsum(dim=1)
        levels = torch.linspace(0, 1, QUANTILE_COUNT + 1, dtype=torch.float64)
        levels = levels.repeat(direction_count, 1)
        indices = torch.searchsorted(cdf, levels).clamp(max=point_count - 1)
        excess = (cdf.gather(1, indices) - levels) * self.values.gather(1, indices)
        return (partial_moment.gather(1, indices) - excess).diff(dim=1) * QUANTILE_COUNT


def compute_distance(first_quantiles: Tensor, second_quantiles: Tensor) -> float:
    """∫|Q₁ − Q₂| dp, averaged over the directions, from two results of `compute_quantiles`."""
    return float((first_quantiles - second_quantiles).abs().mean())


def compute_diversity(quantiles: Tensor, dim: int) -> float:
    """E|x − y| for two independent draws from a set, from its `compute_quantiles`.

    Along one direction θ it is 2 ∫(2p − 1) Q dp, and E|θ · z| = |z| Γ(d/2) / (√π Γ((d + 1)/2)).
    """
    levels = (torch.arange(QUANTILE_COUNT, dtype=torch.float64) + 0.5) / QUANTILE_COUNT
    gamma_ratio = math.exp(math.lgamma(dim / 2) - math.lgamma((dim + 1) / 2))
    projection_factor = gamma_ratio / math.sqrt(math.pi)
    return max(2 * float(((2 * levels - 1) * quantiles).mean()) / projection_factor, 0.0)


def compute_sliced_wasserstein(
    a: Tensor, b: Tensor, a_weights: Tensor | None = None, b_weights: Tensor | None = None
) -> float:
    """The Wasserstein-1 distance between sets (n, d) and (m, d), averaged over the directions."""
    return compute_distance(
        SortedProjections(a).compute_quantiles(a_weights),
        SortedProjections(b).compute_quantiles(b_weights),
    )
