"""The exact flow from noise to a mixture of Gaussians around points. It needs no training."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from smallfm.core.tensors import to_column
from smallfm.core.types import Time
from smallfm.data.dataset import Dataset
from smallfm.flow.paths import LINEAR_PATH

SIMD_WIDTH = 8


def compute_posterior_mean(
    x: Tensor, t: Tensor, centres: Tensor, blur: float | Tensor, values: Tensor
) -> Tensor:
    """The mean of `values` under softmax(−|x − t μ|² / 2s²) over the centres μ.

    s² is the path's variance. Shapes: x (..., n, d), t (..., n or 1, 1), centres (..., m, d) and
    values (..., m, k) give (..., n, k). This is attention, whose fused kernel never holds all
    n × m weights.
    """
    scale = t / LINEAR_PATH.compute_variance(t, blur)
    queries = torch.cat([x, (-t / 2).expand(*x.shape[:-1], 1)], dim=-1) * scale
    keys = torch.cat([centres, centres.square().sum(dim=-1, keepdim=True)], dim=-1)
    width = max(keys.shape[-1], values.shape[-1], SIMD_WIDTH)
    q, k, v = (
        F.pad(part, (0, width - part.shape[-1])).reshape(1, -1, part.shape[-2], width)
        for part in (queries, keys, values)
    )
    means = F.scaled_dot_product_attention(q, k, v, scale=1.0)
    return means.reshape(*x.shape[:-1], width)[..., : values.shape[-1]]


def compute_mixture_velocity(x: Tensor, t: Tensor, centres: Tensor, blur: float | Tensor) -> Tensor:
    """E[x₁ − x₀ | x_t = x], (..., n, d), when x₁ is one of `centres` plus N(0, blur²) noise."""
    mean = compute_posterior_mean(x, t, centres, blur, centres)
    return LINEAR_PATH.compute_velocity(x, mean, t, blur)


@dataclass(frozen=True)
class PointFlow:
    """The flow whose samples are the points of `data`, plus N(0, blur²) noise."""

    data: Dataset
    blur: float = 0.02

    def __call__(self, x: Tensor, t: Time, label: int | None = None) -> Tensor:
        """v = E[x₁ − x₀ | x_t = x, label] at x (n, d) and t (a float or (n,)), as (n, d)."""
        centres = self.data.select_points(label).to(x)
        return compute_mixture_velocity(x, to_column(t, x), centres, self.blur)
