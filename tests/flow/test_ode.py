import math
from itertools import pairwise

import pytest
import torch
from hypothesis import given, strategies as st

from smallfm.flow.noise import sample_normal
from smallfm.flow.ode import (
    compute_step_weights,
    create_time_grid,
    integrate_ode,
    iterate_ode_states,
)


def test_the_solver_converges_at_third_order():
    x0 = sample_normal(4, 3, 0).double()
    exact = x0 * math.exp(1 / 3)
    errors = [
        (integrate_ode(lambda x, t: t * t * x, x0, steps=n).x - exact).abs().max() for n in (40, 80)
    ]
    assert errors[0] / errors[1] > 2**2.7


@given(st.integers(1, 80))
def test_each_step_integrates_a_constant_exactly(steps):
    t = create_time_grid(steps)
    assert [sum(row) for row in compute_step_weights(steps)] == pytest.approx(
        [b - a for a, b in pairwise(t)]
    )


def test_energy_is_the_integral_of_the_squared_control():
    states = list(
        iterate_ode_states(lambda x, t: 0 * x, torch.zeros(1, 2), lambda x, t: 0 * x + 3 * t, 200)
    )
    assert (len(states), states[0].t, states[-1].t) == (201, 0, 1)
    assert states[-1].energy.item() == pytest.approx(2 * 9 / 3, rel=1e-3)
