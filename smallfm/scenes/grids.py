"""Evaluates functions on regular grids over the view."""

from collections.abc import Callable
from functools import partial

import numpy as np
from torch import Tensor

from smallfm.core.torch_modes import reset_torch_modes
from smallfm.core.types import VIEW_HALF_WIDTH
from smallfm.flow.lattice import create_nodes
from smallfm.flow.ode import DEFAULT_STEPS, create_time_grid
from smallfm.scenes.layers import Array

KNOTS = np.array(create_time_grid(DEFAULT_STEPS))
"""The times at which a figure stores positions."""

FIELD_KNOT_STRIDE = 2
FIELD_KNOTS = KNOTS[::FIELD_KNOT_STRIDE]
"""The times at which a figure stores fields."""

ANIMATED_GRID_SIZE = 64


def create_cell_centres(grid_size: int) -> Tensor:
    """The centres of the grid_size² cells that tile the view, row by row from the bottom."""
    return create_nodes(grid_size, VIEW_HALF_WIDTH * (1 - 1 / grid_size))


@reset_torch_modes()
def evaluate_on_grid(function: Callable[[Tensor], Tensor], grid_size: int) -> Array:
    """A scalar function at the cell centres, indexed [y, x]."""
    return function(create_cell_centres(grid_size)).reshape(grid_size, grid_size).numpy()


def evaluate_over_time(field: Callable[..., Tensor]) -> Array:
    """A scalar field of (x, t) at `FIELD_KNOTS`, indexed [knot, y, x]."""
    functions = (partial(field, t=t) for t in FIELD_KNOTS.tolist())
    return np.stack([evaluate_on_grid(function, ANIMATED_GRID_SIZE) for function in functions])


def normalize_range(values: Array) -> Array:
    """`values` rescaled to [0, 1], or zeros if they differ only by rounding error."""
    span = np.ptp(values)
    return (values - values.min()) / span if span > 1e-5 * np.abs(values).max() else 0 * values
