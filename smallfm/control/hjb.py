"""The optimal control in two dimensions, from the Hamilton–Jacobi–Bellman equation on a grid.

    ∂V/∂t = |∇V|² / 2λ − ∇V · v,    V(x, 1) = −r(x),    u = −∇V / λ

The scheme is semi-Lagrangian, with Strang splitting: half a step of control, advection by the flow,
and the other half. Control alone for a time τ is exact, by the Hopf–Lax formula:
V(x) ← min over y of V(y) + λ|y − x|² / 2τ.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from smallfm.core.cancellation import raise_if_cancelled
from smallfm.core.types import Flow, RewardFunction
from smallfm.flow.lattice import (
    compute_moreau_envelope,
    create_nodes,
    interpolate_bilinear,
    interpolate_cubic,
)
from smallfm.flow.ode import create_time_grid


@dataclass(frozen=True)
class Grid:
    """`nodes`² values of V at each of `steps` times, on a box that shrinks with the particles.

    The flow is smoother than V and far more expensive, so it is evaluated at `flow_nodes`² points.
    At small t it is smoother still, and gets at most `flow_detail` nodes per noise deviation.
    """

    nodes: int = 192
    flow_nodes: int = 112
    steps: int = 48
    initial_half_width: float = 4.0
    final_half_width: float = 1.3
    flow_detail: float = math.inf

    def compute_half_width(self, t: float) -> float:
        excess = (self.initial_half_width**2 - self.final_half_width**2) * (1 - t) ** 2
        return math.sqrt(self.final_half_width**2 + excess)

    def compute_spacing(self, t: float) -> float:
        return 2 * self.compute_half_width(t) / (self.nodes - 1)


COARSE_GRID = Grid(nodes=160, flow_nodes=80, steps=24)


def select_grid(label: int | None) -> Grid:
    """The null label's flow has separatrices between all classes, so its V needs more nodes."""
    return Grid(nodes=448, flow_nodes=192, initial_half_width=3.8) if label is None else Grid()


@dataclass(frozen=True, eq=False)
class Solution:
    """V for one label and L values of λ: `tables` is (steps + 1, L, nodes, nodes)."""

    grid: Grid
    lams: Tensor
    tables: Tensor

    def compute_value(self, x: Tensor, t: float) -> Tensor:
        """V at points (L, n, 2), one set for each λ, as (L, n)."""
        times = create_time_grid(self.grid.steps)
        step = min(bisect_right(times, t), self.grid.steps) - 1
        fraction = (t - times[step]) / (times[step + 1] - times[step])
        terms = []
        for index, weight in ((step, 1 - fraction), (step + 1, fraction)):
            if weight > 1e-6:
                tables = self.tables[index, :, None].to(x)
                half_width = self.grid.compute_half_width(times[index])
                terms.append(weight * interpolate_bilinear(tables, half_width, x)[:, 0])
        return sum(terms[1:], terms[0])

    def compute_control(self, x: Tensor, t: float) -> Tensor:
        """−∇V/λ at points (L, n, 2), by central differences, as (L, n, 2)."""
        h, half_width = self.grid.compute_spacing(t), self.grid.compute_half_width(t)
        inside = x.clamp(h - half_width, half_width - h)
        stencil = inside[:, None] + x.new_tensor([[h, 0], [0, h], [-h, 0], [0, -h]])[:, None]
        values = self.compute_value(stencil.flatten(1, 2), t).view(len(x), 4, -1)
        return (values[:, 2:] - values[:, :2]).mT / (2 * h * self.lams.to(x)[:, None, None])

    def compute_stacked_control(self, x: Tensor, t: float) -> Tensor:
        """`compute_control` for a solver, with the L sets of points concatenated, (L · n, 2)."""
        return self.compute_control(x.reshape(len(self.lams), -1, 2), t).flatten(0, 1)


@torch.no_grad()
def solve_hjb(
    flow: Flow,
    reward: RewardFunction,
    label: int | None,
    lams: Sequence[float],
    grid: Grid = Grid(),
    advection: Sequence[Tensor] = (),
) -> Solution:
    """Solve for V, backward from t = 1. All λ share the evaluations of the flow.

    Given `advection`, from `compute_advection`, it does not evaluate the flow at all.
    """
    times = create_time_grid(grid.steps)
    tables = torch.empty(grid.steps + 1, len(lams), grid.nodes, grid.nodes)
    tables[-1] = -reward(create_nodes(grid.nodes, grid.final_half_width)).view(grid.nodes, -1)
    for step in reversed(range(grid.steps)):
        raise_if_cancelled()
        start, end = times[step], times[step + 1]
        half_dt = (end - start) / 2
        values = _apply_hopf_lax(tables[step + 1], lams, grid.compute_spacing(end), half_dt)
        targets = advection[step] if advection else _advect_nodes(flow, label, grid, start, end)
        values = interpolate_cubic(values, grid.compute_half_width(end), targets).view_as(values)
        values = _apply_hopf_lax(values, lams, grid.compute_spacing(start), half_dt)
        # Interpolation can undershoot the minimum of V, and each later step would spread that.
        tables[step] = values.clamp_(min=tables[-1].min())
    return Solution(grid, torch.tensor(lams), tables)


@torch.no_grad()
def compute_advection(flow: Flow, label: int | None, grid: Grid) -> list[Tensor]:
    """The nodes' positions after each step of the flow. They are equal for every reward and λ."""
    intervals = pairwise(create_time_grid(grid.steps))
    return [_advect_nodes(flow, label, grid, start, end) for start, end in intervals]


def _apply_hopf_lax(
    tables: Tensor, lams: Sequence[float], spacing: float, duration: float
) -> Tensor:
    costs = [lam * spacing**2 / (2 * duration) for lam in lams]
    return torch.stack(list(map(compute_moreau_envelope, tables, costs, strict=True)))


def _advect_nodes(flow: Flow, label: int | None, grid: Grid, start: float, end: float) -> Tensor:
    """Each node's position after one midpoint step of the flow, (nodes², 2)."""
    raise_if_cancelled()
    half_width, middle = grid.compute_half_width(start), (start + end) / 2
    count = int(min(grid.flow_nodes, grid.flow_detail * 2 * half_width / (1 - middle)))
    table = flow(create_nodes(count, half_width), middle, label).T.reshape(2, count, count)
    x = create_nodes(grid.nodes, half_width)
    midpoint = x + (end - start) / 2 * interpolate_bilinear(table[None], half_width, x[None])[0].T
    return x + (end - start) * interpolate_cubic(table, half_width, midpoint).T
