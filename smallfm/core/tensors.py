"""Operations on batches of points, which have shape (n, d)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from smallfm.core.types import Time


def to_column(value: float | Tensor, x: Tensor) -> Tensor:
    """Convert a scalar or (n,) tensor to shape (1, 1) or (n, 1), with x's dtype and device."""
    return torch.as_tensor(value, dtype=x.dtype, device=x.device).reshape(-1, 1)


def to_float_or_column(value: float | Tensor, x: Tensor) -> Any:
    """Like `to_column`, but return a float unchanged: Python's scalar arithmetic is faster."""
    return value if isinstance(value, float) else to_column(value, x)


def compute_gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Return the gradient (n, d) of a scalar `function` at each point.

    It works under `no_grad`. The result is differentiable if `x` requires grad.
    """
    create_graph = torch.is_grad_enabled() and x.requires_grad
    with torch.inference_mode(False), torch.enable_grad():
        inputs = x if create_graph else x.detach().clone().requires_grad_()
        # The second term gives a piecewise constant function the gradient 0, instead of an error.
        total = function(inputs).sum() + 0 * inputs.sum()
        return torch.autograd.grad(total, inputs, create_graph=create_graph)[0]


def apply_per_time(field: Callable[[Tensor, float], Tensor], x: Tensor, t: Time) -> Tensor:
    """Evaluate a `field` that accepts only a scalar time, once for each distinct value of `t`."""
    if not isinstance(t, Tensor):
        return field(x, t)
    sorted_times, order = t.flatten().expand(len(x)).sort()
    times, counts = sorted_times.unique_consecutive(return_counts=True)
    groups = zip(x[order].split(counts.tolist()), times.tolist(), strict=True)
    return torch.cat([field(points, time) for points, time in groups])[order.argsort()]


def clip_norm(vectors: Tensor, max_norm: float | Tensor) -> Tensor:
    """Scale down each row of `vectors` whose norm exceeds `max_norm`, which must be positive."""
    return vectors * max_norm / vectors.norm(dim=1, keepdim=True).clamp(min=max_norm)
