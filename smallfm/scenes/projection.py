"""Projection from any dimension onto a plane, and the conditional mean of a field on it.

For orthonormal P, P x_t = (1 − t) P x₀ + t P x₁ and P x₀ ~ N(0, I). So projected particles have
exactly the marginals of 2-D flow matching on the projected data, whose flow is E[P v | P x_t].
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from smallfm.core.types import VIEW_HALF_WIDTH

MIN_BANDWIDTH = 0.06
MIN_KERNEL_MASS = 1.0  # Below this total weight of nearby particles, the estimate shrinks to zero.
RIDGE_PENALTIES = (1e-6, 0.3, 0.3)  # On the intercept and the two linear coefficients.


@dataclass(frozen=True, eq=False)
class Plane:
    """Two orthonormal `axes` (2, d). The view is centred on `centre` (2,), and scaled by `zoom`."""

    axes: Tensor
    centre: Tensor
    zoom: float

    @classmethod
    def fit(cls, samples: list[Tensor], controls: list[Tensor]) -> Plane:
        """The principal plane of `controls` (m, d) and of `samples[0]`, with equal weights.

        The view contains 99% of all `samples` along each axis.
        """
        moments = [x.T @ x for x in (*controls, samples[0] - samples[0].mean(dim=0))]
        normalized = torch.stack([moment / moment.trace().clamp(min=1e-12) for moment in moments])
        directions = torch.linalg.eigh(normalized.sum(dim=0)).eigenvectors.T.flip(0)[:2]
        # An eigenvector's sign is arbitrary, so make its largest component positive.
        directions = directions * directions.gather(1, directions.abs().argmax(1, True)).sign()
        axes = F.pad(directions, (0, 0, 0, 2 - len(directions)))
        low, high = (torch.cat(samples) @ axes.T).quantile(axes.new_tensor([0.005, 0.995]), dim=0)
        extent = float((high - low).max().clamp(min=0.1))
        return cls(axes, (low + high) / 2, 1.7 * VIEW_HALF_WIDTH / extent)

    def project_points(self, x: Tensor) -> Tensor:
        """Points (..., d) in view coordinates, (..., 2)."""
        return self.zoom * (x @ self.axes.T - self.centre)

    def project_vectors(self, v: Tensor) -> Tensor:
        return self.zoom * v @ self.axes.T


def estimate_mean_field(points: Tensor, vectors: Tensor, queries: Tensor) -> Tensor:
    """E[vector | point] at `queries` (m, 2), from (n, 2) of each, by local linear regression."""
    scott_bandwidth = points.std(dim=0, correction=0).mean() * len(points) ** (-1 / 6)
    offsets = (points - queries[:, None]) / scott_bandwidth.clamp(min=MIN_BANDWIDTH)
    weights = (-offsets.square().sum(dim=2, keepdim=True) / 2).clamp(min=-30).exp()
    design = F.pad(offsets, (1, 0), value=1.0)
    gram = (weights * design).mT @ design + torch.diag(points.new_tensor(RIDGE_PENALTIES))
    intercepts = torch.linalg.solve(gram, (weights * design).mT @ vectors)[:, 0]
    return intercepts * (weights.sum(dim=1) / MIN_KERNEL_MASS).clamp(max=1) ** 2
