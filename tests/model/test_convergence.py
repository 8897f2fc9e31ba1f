"""By default a run is within 0.01 of a converged one, or is refused."""

import math
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from smallfm import Pipeline, evaluate, from_arrays
from smallfm.flow.noise import sample_normal
from smallfm.flow.ode import create_time_grid
from smallfm.model import integration
from smallfm.model.steering import Steering
from smallfm.scenes.simulator import Simulator
from tests.support.helpers import expect_error


@pytest.fixture
def zero_flow_pipe():
    """No flow, in units that are the model's own."""
    data = from_arrays([[-1, -1], [1, 1]])
    data = type(data)(data.points, data.labels, ())
    return Pipeline(data, lambda x: (-x.square().sum(dim=1)).exp(), lambda x, t, label: 0 * x)


@pytest.mark.parametrize("rate", [3, 30, pytest.param(100, marks=pytest.mark.integration)])
def test_a_stiff_control_matches_its_analytic_answer(zero_flow_pipe, rate):
    lam, x0 = 1 / rate, sample_normal(100, 2, 0)
    run = zero_flow_pipe.sample(100, lam=lam, wind=lambda x, t, label, lam: -x / lam)
    decay = torch.tensor(create_time_grid(24)).mul(-rate).exp()[:, None, None]
    assert (run.points - decay[-1] * x0).norm(dim=1).mean() < 0.01
    assert run.path.shape == (25, 100, 2)
    assert (run.path - decay * x0).norm(dim=2).mean() < 0.01
    expected_energy = x0.square().sum(dim=1) * rate / 2 * (1 - decay[-1, 0] ** 2)
    assert lam / 2 * (run.energy - expected_energy).abs().mean() < 0.01


@pytest.mark.parametrize("start", [0.01, 0.3, 0.5, 0.77])
def test_a_control_that_switches_on_is_integrated_from_that_moment(zero_flow_pipe, start):
    run = zero_flow_pipe.sample(100, lam=0.1, wind=lambda x, t, *_: 0 * x + 0.7 * (t > start))
    assert (run.points - run.path[0] - 0.7 * (1 - start)).norm(dim=1).mean() < 0.01


@pytest.mark.integration
def test_chatter_of_a_clipped_control_does_not_count_as_energy(zero_flow_pipe):
    def compute_clipped_control(x, t, label, lam):
        return (-400 * x).clamp(-4, 4)

    run = zero_flow_pipe.sample(100, lam=0.1, wind=compute_clipped_control)
    assert 0.05 * (run.energy - 4 * run.path[0].abs().clamp(max=4).sum(dim=1)).abs().mean() < 0.02


def compute_mean_j(run, lam):
    return float((run.reward - lam / 2 * run.energy).mean())


@pytest.mark.parametrize(
    "options", [{"lam": 0.2, "rescale": True}, {"guidance": 10}, {"lam": 0.03}, {"alpha": 0.1}]
)
def test_the_bundled_model_agrees_with_many_fixed_steps(pipe, options):
    run, fine = pipe.sample(64, 3, **options), pipe.sample(64, 3, steps=600, **options)
    assert (run.points - fine.points).norm(dim=1).mean() < 0.01
    assert compute_mean_j(run, options.get("lam", 0)) == pytest.approx(
        compute_mean_j(fine, options.get("lam", 0)), abs=0.01
    )
    drawn = Simulator(pipe.model).simulate_run(Steering(3, **options), 64, 0)
    assert_close(torch.from_numpy(drawn.path), run.path)


@pytest.mark.parametrize("label", [6, None])
@pytest.mark.parametrize("lam", [None, 0.03, 1, 10])
def test_the_bundled_control_takes_24_evaluations(pipe, label, lam):
    calls = []
    with pipe.model.flow.register_forward_hook(lambda *_: calls.append(1)):
        run = pipe.sample(256, label, lam)
    assert len(calls) == 24
    assert torch.equal(run.path, pipe.sample(256, label, lam, steps=24).path)


def test_given_steps_are_exactly_the_evaluations(zero_flow_pipe):
    calls = []
    zero_flow_pipe.sample(9, lam=1, steps=31, wind=lambda x, *_: calls.append(1) or -50 * x)
    assert len(calls) == 31
    with expect_error("non-finite values with steps=24"):
        zero_flow_pipe.sample(9, lam=1, steps=24, wind=lambda x, *_: -1e6 * x)


def test_a_run_that_cannot_converge_raises_and_gets_no_score(zero_flow_pipe, monkeypatch):
    def compute_linear_control(x, t, label, lam):
        return -x / lam

    monkeypatch.setattr(integration, "Dynamics", partial(integration.Dynamics, max_refinement=8))
    with expect_error("not converged.*larger lam"):
        zero_flow_pipe.sample(9, lam=1e-6, wind=compute_linear_control)
    score = evaluate(zero_flow_pipe, compute_linear_control, lams=[1e-6, 1], particles=16)
    stiff, gentle = score.rows
    assert (stiff.converged, gentle.converged) == (False, True)
    assert all(map(math.isnan, (stiff.j, stiff.energy, stiff.reward_after, score.captured[1e-6])))
    assert score.as_json()["rows"][0]["captured"] is None
    assert gentle.captured < 1
