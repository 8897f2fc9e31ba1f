"""Whether autograd can differentiate a flow or a reward, and finite differences where it cannot."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from smallfm.core.errors import SmallFMError, get_first_line
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.core.types import Field
from smallfm.flow.noise import sample_normal

PROBE_COUNT = 256
BATCH_TOLERANCE = 0.1  # in standard deviations, which allows for half precision
DIFFERENCE_STEP = 2e-3  # in model coordinates, where it balances float32 rounding and truncation


def create_probe_points(dim: int) -> Tensor:
    """Points (PROBE_COUNT, dim) that cover the data's range, in model coordinates."""
    return sample_normal(PROBE_COUNT, dim, seed=0) / 2


@reset_torch_modes(grad=True)
def explain_missing_gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> str | None:
    """Why `function`, which varies over the points x, has no gradient there. Otherwise None."""
    leaf = x.detach().clone().requires_grad_()
    try:
        values = function(leaf)
        gradient = None
        if values.requires_grad:
            weights = sample_normal(values.numel(), 1, seed=1).view(values.shape).to(values)
            (gradient,) = torch.autograd.grad(values, leaf, weights, allow_unused=True)
    except RuntimeError as error:
        with torch.no_grad():
            function(x.detach())  # an error that is not autograd's is raised here
        return f"autograd fails on it ({get_first_line(error)})"
    if (gradient is not None and gradient.any()) or (values == values[:1]).all():
        return None
    if gradient is None:
        return "its output is not connected to its input, as under no_grad or after detach"
    return "it is constant between jumps"


def require_gradients(method: str, flow: Field | None, reward: Any, x: Tensor) -> None:
    """Raise if `method` would get a zero gradient from a reward or a flow that varies."""
    functions = {"reward": reward}
    if flow is not None:
        functions["flow"] = lambda y: flow(y, 0.4)
    for role, function in functions.items():
        require_independent_samples(role, function, x)
        if reason := explain_missing_gradient(function, x):
            raise SmallFMError(
                f"{method} needs the gradient of the {role}, and the {role} has no gradient:"
                f" {reason}."
            )


@reset_torch_modes()
def require_independent_samples(role: str, function: Callable[[Tensor], Tensor], x: Tensor) -> None:
    """Raise if a sample's value depends on its batch, whose summed gradient is then wrong."""
    values, repeated = (function(x).reshape(len(x), -1).nan_to_num(0, 0, 0) for _ in range(2))
    subset = values[:, 0].topk(max(len(x) // 4, 1)).indices
    difference = function(x[subset]).reshape(len(subset), -1).nan_to_num(0, 0, 0) - values[subset]
    tolerance = 3 * (repeated - values).abs().mean() + BATCH_TOLERANCE * values.std(dim=0).mean()
    if difference.abs().mean() > tolerance + 1e-5 * values.abs().mean():
        raise SmallFMError(
            f"The {role} of a sample depends on the other samples in its batch, and smallfm assumes"
            " that it does not. Normalize by constants, and not by the batch's statistics."
        )


def use_finite_differences(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`function` of points (n, d), with central differences as its gradient: 2d + 1 evaluations."""

    def evaluate(x: Tensor, *arguments: Any) -> Tensor:
        with torch.no_grad():
            values = function(x.detach(), *arguments)
        if not (torch.is_grad_enabled() and x.requires_grad):
            return values
        with torch.no_grad():
            offsets = DIFFERENCE_STEP * torch.eye(x.shape[1]).to(x)
            differences = [
                function(x + offset, *arguments) - function(x - offset, *arguments)
                for offset in offsets
            ]
        jacobian = torch.stack(differences, dim=-1) / (2 * DIFFERENCE_STEP)
        return values + torch.einsum("n...d,nd->n...", jacobian, x - x.detach())

    return evaluate
