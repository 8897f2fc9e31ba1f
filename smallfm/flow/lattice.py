"""Functions tabulated on a square lattice: interpolation, and the Moreau envelope.

A table has shape (..., N, N), is indexed [y, x], and covers [−half_width, half_width]².
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_SHIFT_BITS = 10  # the low bits of a packed cost, which hold the shift that gave it
_COST_BITS = 19


def create_nodes(count: int, half_width: float) -> Tensor:
    """The (count², 2) nodes of a table, in the order of its entries."""
    axis = torch.linspace(-half_width, half_width, count)
    return torch.cartesian_prod(axis, axis).flip(1)


def interpolate_bilinear(tables: Tensor, half_width: float, x: Tensor) -> Tensor:
    """Tables (B, C, N, N) at x (B or 1, n, 2), as (B, C, n). Outside, a table repeats its edge."""
    grid = (x / half_width).expand(len(tables), -1, -1)[:, None]
    return F.grid_sample(tables, grid, padding_mode="border", align_corners=True)[:, :, 0]


def interpolate_cubic(tables: Tensor, half_width: float, x: Tensor) -> Tensor:
    """Tables (B, N, N) at x (n, 2), as (B, n), with an error of third order.

    At a fraction θ across a cell, bilinear interpolation errs by θ(1 − θ)/2 second differences.
    Uncorrected, that would diffuse V at every step.
    """
    last_index = tables.shape[-1] - 1
    fraction = ((x / half_width + 1) * last_index / 2).clamp(0, last_index).frac()
    error = (fraction * (1 - fraction) / 2).T
    curvatures = (_compute_second_differences(tables, axis) for axis in (-1, -2))
    channels = torch.stack([tables, *curvatures], dim=1)
    value, along_x, along_y = interpolate_bilinear(channels, half_width, x[None]).unbind(1)
    return value - error[0] * along_x - error[1] * along_y


def compute_moreau_envelope(table: Tensor, cost: float) -> Tensor:
    """min over y of table(y) + cost · |y − x|², with distances in cells; (N, N).

    The minimum separates by axis, and y ranges between the nodes too.
    """
    return _compute_row_envelopes(_compute_row_envelopes(table, cost).T.contiguous(), cost).T


def _compute_row_envelopes(table: Tensor, cost: float) -> Tensor:
    differences = table.diff()
    shift = _find_best_shifts(table, cost, float(differences.abs().max()))
    # Each cell holds a parabola. The minmod limiter on its curvature keeps kinks sharp.
    curvatures = _compute_second_differences(table, -1) / 2
    curvatures = _apply_minmod(curvatures[:, :-1], curvatures[:, 1:]).clamp(min=-cost / 2)
    index = shift + torch.arange(table.shape[1], device=table.device)
    node_value = table.gather(1, index) if shift.any() else table
    offset = shift.to(table.dtype)
    improvement = torch.zeros_like(table)
    for side, padding in ((1, (0, 1)), (-1, (1, 0))):
        curvature = F.pad(curvatures, padding).gather(1, index)
        difference = F.pad(side * differences, padding, value=math.inf).gather(1, index)
        descent = (curvature - difference - 2 * side * cost * offset).clamp_(min=0)
        stiffness = curvature + cost
        step = (descent / (2 * stiffness)).clamp_(max=1)
        improvement = torch.maximum(improvement, step * (descent - step * stiffness))
    return node_value + cost * offset.square() - improvement


def _find_best_shifts(table: Tensor, cost: float, max_difference: float) -> Tensor:
    """For each node, the integer shift k along its row that minimizes table[i + k] + cost · k²."""
    low, high = map(float, table.aminmax())
    radius = min(
        int(math.sqrt((high - low) / cost)), round(max_difference / (2 * cost)), table.shape[1] - 1
    )
    if radius == 0:
        return torch.zeros_like(table, dtype=torch.long)
    # torch vectorizes minimum but not argmin, so each cost carries its shift in its low bits.
    scale = 2**_COST_BITS / (high - low)
    packed = ((table - low) * scale).int() << _SHIFT_BITS
    best = packed + radius
    for k in range(1, radius + 1):
        penalty = round(cost * k * k * scale) << _SHIFT_BITS
        torch.minimum(best[:, :-k], packed[:, k:] + (penalty + radius + k), out=best[:, :-k])
        torch.minimum(best[:, k:], packed[:, :-k] + (penalty + radius - k), out=best[:, k:])
    return (best & (2**_SHIFT_BITS - 1)).long() - radius


def _compute_second_differences(tables: Tensor, axis: int) -> Tensor:
    """Along an axis, with the first and the last repeated."""
    inner = tables.diff(n=2, dim=axis)
    return torch.cat([inner.narrow(axis, 0, 1), inner, inner.narrow(axis, -1, 1)], dim=axis)


def _apply_minmod(a: Tensor, b: Tensor) -> Tensor:
    """The value of smaller magnitude, or zero where the signs differ."""
    return torch.minimum(a, b).clamp_(min=0) + torch.maximum(a, b).clamp_(max=0)
