"""The best known J: its accuracy, its cache and the bundled files."""

import pytest
import torch

from smallfm import Pipeline, PointFlow, evaluate
from smallfm.evaluation import reference
from smallfm.evaluation.reference_solver import ReferenceSolver
from smallfm.evaluation.scores import DEFAULT_PARTICLE_COUNT, LAM_MULTIPLIERS
from smallfm.flow.noise import sample_normal
from smallfm.rewards.bumps import Bumps
from tests.support.quadratic import (
    compute_optimal_control,
    compute_quadratic_reward,
    create_identity_dataset,
    create_zero_flow_pipeline,
)


class SolverCalledError(Exception):
    pass


def disable_solver(monkeypatch):
    def raise_error(*_):
        raise SolverCalledError

    monkeypatch.setattr(ReferenceSolver, "solve", raise_error)


@pytest.fixture
def compute_best_j(monkeypatch, tmp_path):
    """Scores a control on a problem that has a content hash, starting from an empty cache."""
    monkeypatch.setenv("SMALLFM_CACHE", str(tmp_path))
    data = create_identity_dataset(3)
    pipe = Pipeline(data, Bumps(((0.3, 0.2, 0.1, 1.0, 1.0, 1.0, 1.0),)), PointFlow(data, 0.5))

    def compute(control=compute_optimal_control, **settings):
        return evaluate(pipe, control, particles=16, **settings).rows[0].best_j

    return compute


@pytest.mark.parametrize("dim", [1, 7])
def test_reference_equals_the_analytic_optimum(dim):
    pipe = create_zero_flow_pipeline(dim)
    (row,) = evaluate(pipe, compute_optimal_control, lams=[0.5], particles=32).rows
    expected = float(compute_quadratic_reward(sample_normal(32, dim, 0)).mean()) / 3
    assert row.best_j == pytest.approx(expected, rel=2e-3)
    assert row.captured == pytest.approx(1, abs=2e-3)


def test_recomputed_reference_is_independent_of_the_entry_and_other_lams(compute_best_j):
    expected = compute_best_j(lams=[2])
    (path,) = reference.get_cache_directory().glob("*.safetensors")
    path.write_bytes(b"corrupt")
    assert compute_best_j(lambda x, *_: 0 * x, lams=[2, 0.3]) == expected
    assert path.read_bytes() != b"corrupt"


def test_reference_is_cached_for_each_seed(compute_best_j, monkeypatch):
    expected = compute_best_j(lams=[2])
    disable_solver(monkeypatch)
    assert compute_best_j(lams=[2]) == expected
    with pytest.raises(SolverCalledError):
        compute_best_j(lams=[2], seed=1)


def test_bundled_references_cover_every_label_at_the_default_settings(pipe, monkeypatch, tmp_path):
    monkeypatch.setenv("SMALLFM_CACHE", str(tmp_path))
    disable_solver(monkeypatch)
    for label in pipe.model.data.all_labels:
        objectives = reference.compute_best_objectives(
            pipe.model, label, list(LAM_MULTIPLIERS), DEFAULT_PARTICLE_COUNT, 0
        )
        assert objectives.shape == (len(LAM_MULTIPLIERS), DEFAULT_PARTICLE_COUNT)


@pytest.mark.integration
@torch.no_grad()
def test_bundled_reference_matches_the_solver(pipe):
    x0 = pipe.model.sample_noise(DEFAULT_PARTICLE_COUNT, 0)
    solver = ReferenceSolver(pipe.model.problem, 3, [3.0], x0, supports_grid=True)
    bundled = reference.compute_best_objectives(pipe.model, 3, [3.0], DEFAULT_PARTICLE_COUNT, 0)
    assert abs(solver.solve(3.0).mean() - bundled.mean()) < 5e-4
