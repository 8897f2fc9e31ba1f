"""Results do not depend on the caller's torch modes, and pipelines work with torch's tools."""

import copy
import pickle
from contextlib import contextmanager

import pytest
import torch
from torch.testing import assert_close
from torchdiffeq import odeint

from smallfm import GridWind, Pipeline, PointFlow, evaluate, fit_preferences
from smallfm.control import hjb
from smallfm.flow.noise import sample_normal
from smallfm.render import animate
from smallfm.training import train
from tests.support.helpers import create_blobs
from tests.support.training import reduce_training_steps


@contextmanager
def use_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


MODES = {
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "float64": use_float64,
    "meta_device": lambda: torch.device("meta"),
}


def compute_linear_control(x, t, label, lam):
    return -x / lam


def compute_results(directory):
    """A newly loaded pipeline, and the results of each of its main functions."""
    pipe = Pipeline.from_pretrained()
    runs = [pipe.sample(64, 3, **steering) for steering in ({"lam": 1}, {"alpha": 0.3})]
    x = runs[0].path[12]
    (row,) = evaluate(pipe, lams=[1], labels=[3], particles=8).rows
    animate(pipe, directory / "a.gif", label=3, lam=1, frames=2, particles=64, background="value")
    results = [
        *(run.points for run in runs),
        pipe.wind(x, 0.5, 3, 1),
        pipe.value(x, 0.5, 3, 1),
        fit_preferences(x[:32], x[32:])(x),
        torch.tensor([row.j, row.best_j], device="cpu"),
    ]
    return pipe, [result.float() for result in results]


@pytest.fixture(scope="module")
def expected_results(tmp_path_factory):
    return compute_results(tmp_path_factory.mktemp("default_modes"))[1]


@pytest.mark.integration
@pytest.mark.parametrize("mode", MODES)
def test_a_mode_changes_no_result_during_or_after_it(mode, expected_results, tmp_path):
    with MODES[mode]():
        pipe, results = compute_results(tmp_path)
    assert_close(results, expected_results, atol=5e-3, rtol=0)
    x = sample_normal(4, 2, 0).requires_grad_()
    assert torch.autograd.grad(pipe.wind(x, 0.5, 3, 1).sum(), x)[0].any()
    assert_close(pipe.sample(64, 3, alpha=0.3).points, expected_results[1], atol=5e-3, rtol=0)


@pytest.mark.parametrize("mode", MODES)
def test_training_works_in_any_mode(mode, monkeypatch, tmp_path):
    reduce_training_steps(monkeypatch, step_fraction=0.05)
    data = create_blobs()
    with MODES[mode]():
        train(tmp_path, data, quick=True)
    assert Pipeline.from_pretrained(tmp_path).sample(64, "left", 1).energy.all()


def test_a_used_pipeline_can_be_pickled_and_copied(pipe):
    data, reward = create_blobs(), pipe.model.reward
    grid_control = GridWind(PointFlow(data), reward, hjb.Grid(48))
    for original, steering in (
        (pipe, {"alpha": 0.3}),
        (pipe.with_wind(compute_linear_control), {"lam": 1}),
        (Pipeline(data, reward, PointFlow(data), grid_control), {"lam": 1}),
    ):
        expected = original.sample(8, 1, **steering).points
        for duplicate in (pickle.loads(pickle.dumps(original)), copy.deepcopy(original)):
            assert torch.equal(duplicate.sample(8, 1, **steering).points, expected)


@pytest.mark.parametrize("tolerance", [1e-3, 1e-5])
def test_an_adaptive_solver_may_evaluate_outside_the_unit_interval(pipe, tolerance):
    def compute_controlled_velocity(t, x):
        return pipe.velocity(x, t, 3) + pipe.wind(x, t, 3, 1.0)

    run, times = pipe.sample(64, 3, 1.0), torch.tensor([0.0, 1.0])
    x1 = odeint(compute_controlled_velocity, run.path[0], times, atol=tolerance, rtol=tolerance)[-1]
    assert (x1 - run.points).norm(dim=1).mean() < 0.02
    reverse = odeint(lambda t, x: pipe.velocity(x, t, 3), x1, times.flip(0), atol=1e-3, rtol=1e-3)
    assert reverse.isfinite().all()


def test_the_velocity_supports_function_transforms(pipe):
    x = sample_normal(3, 2, 0)
    jacobians = torch.func.vmap(torch.func.jacrev(lambda y: pipe.velocity(y[None], 0.5, 3)[0]))(x)
    expected = torch.autograd.functional.jacobian(lambda y: pipe.velocity(y, 0.5, 3).sum(dim=0), x)
    assert_close(jacobians, expected.transpose(0, 1), atol=1e-4, rtol=1e-4)
