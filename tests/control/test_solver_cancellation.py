"""The ODE and HJB solvers check for cancellation at each step."""

from threading import Event

import pytest
import torch

from smallfm.control import hjb
from smallfm.core.cancellation import Cancelled, cancel_on
from smallfm.flow.ode import integrate_ode

SMALL_GRID = hjb.Grid(16, 8, 6)


@pytest.mark.parametrize(
    "run_solver",
    [
        lambda flow: integrate_ode(flow, torch.zeros(4, 2)),
        lambda flow: hjb.compute_advection(flow, None, SMALL_GRID),
        lambda flow: hjb.solve_hjb(flow, lambda x: x[:, 0], None, [1.0], SMALL_GRID),
    ],
    ids=["ode", "advection", "hjb"],
)
def test_solver_stops_at_next_step(run_solver):
    cancelled, calls = Event(), []

    def cancel_and_evaluate(x, *_):
        calls.append(x)
        cancelled.set()
        return -x

    with cancel_on(cancelled), pytest.raises(Cancelled):
        run_solver(cancel_and_evaluate)
    assert len(calls) == 1
    run_solver(cancel_and_evaluate)
    assert len(calls) > 2


def test_hjb_solver_with_precomputed_advection_is_cancellable():
    advection, cancelled = hjb.compute_advection(lambda x, *_: -x, None, SMALL_GRID), Event()
    cancelled.set()
    with cancel_on(cancelled), pytest.raises(Cancelled):
        hjb.solve_hjb(None, lambda x: x[:, 0], None, [1.0], SMALL_GRID, advection)
