"""The best known J of a problem, from the bundled files, the user's cache or `ReferenceSolver`.

It depends on the problem alone, and not on the entries that are scored. It is cached on disk if
both the flow and the reward have a content hash.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from itertools import batched
from pathlib import Path

import torch
from platformdirs import user_cache_path
from torch import Tensor

from smallfm import hub
from smallfm.control.gradients import (
    create_probe_points,
    explain_missing_gradient,
    require_gradients,
    require_independent_samples,
    use_finite_differences,
)
from smallfm.control.problem import AlignmentProblem
from smallfm.core.caching import open_run_cache
from smallfm.core.errors import SmallFMError
from smallfm.core.files import write_atomically
from smallfm.evaluation.reference_solver import SOLVER_VERSION, ReferenceSolver
from smallfm.flow.hashing import hash_flow
from smallfm.model.model import Model
from smallfm.rewards.callable import CallableReward

BUNDLED_DIRECTORY = Path(__file__).with_name("references")
MAX_LAMS_PER_SOLVER = 12
MAX_FINITE_DIFFERENCE_DIM = 32
FLOW_PROBE_TIME = 0.4


@open_run_cache()
def compute_best_objectives(
    model: Model, label: int | None, lams: list[float], particle_count: int, seed: int
) -> Tensor:
    """The best known J, (len(lams), particle_count), for the noise of `seed`."""
    problem_hash = hash_problem(model, label)
    file_name = f"{problem_hash}-{particle_count}-{seed}.safetensors"
    objectives: dict[str, Tensor] = {}
    if problem_hash is None:
        problem = _create_differentiable_problem(model, label)
    else:
        problem = model.problem
        for directory in (BUNDLED_DIRECTORY, get_cache_directory()):
            objectives |= _read_objectives(directory / file_name, particle_count)
    missing_lams = [lam for lam in dict.fromkeys(lams) if _format_key(lam) not in objectives]
    for batch in batched(missing_lams, MAX_LAMS_PER_SOLVER, strict=False):
        x0 = problem.sample_noise(particle_count, seed)
        solver = ReferenceSolver(problem, label, list(batch), x0, model.data.space.supports_grid)
        objectives |= {_format_key(lam): solver.solve(lam) for lam in batch}
        if problem_hash is not None:
            _write_objectives(get_cache_directory() / file_name, objectives)
    return torch.stack([objectives[_format_key(lam)] for lam in lams])


def get_cache_directory() -> Path:
    """The directory of computed references, in $SMALLFM_CACHE or the user's cache directory."""
    return Path(os.environ.get("SMALLFM_CACHE") or user_cache_path("smallfm")) / "references"


def hash_problem(model: Model, label: int | None) -> str | None:
    """A hash of every input of the reference, or None if one is a user's callable.

    The bundled references are named by it, so the hashed text must not change.
    """
    flow_hash = hash_flow(model.get_flow("conditional"))
    reward_hash = model.reward.get_content_hash()
    if flow_hash is None or reward_hash is None:
        return None
    label_index, dtype = None if label is None else int(label), torch.get_default_dtype()
    inputs = [SOLVER_VERSION, label_index, model.noise_scale, dtype, reward_hash, flow_hash]
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]


def _create_differentiable_problem(model: Model, label: int | None) -> AlignmentProblem:
    """The model's problem, with finite differences where autograd gives no gradient.

    Without gradients the solver would stop short of the optimum, which inflates every score.
    """
    problem = model.problem
    flow, reward, x = problem.bind_flow(label), problem.reward, create_probe_points(problem.dim)
    require_independent_samples("reward", reward, x)
    if problem.dim > MAX_FINITE_DIFFERENCE_DIM:
        operation = f"Scoring in more than {MAX_FINITE_DIFFERENCE_DIM} dimensions"
        require_gradients(operation, flow, reward, x)
    if explain_missing_gradient(reward, x):
        reward = CallableReward(use_finite_differences(reward), model.data)
        problem = replace(problem, reward=reward)
    if explain_missing_gradient(lambda y: flow(y, FLOW_PROBE_TIME), x):
        problem = replace(problem, flow=use_finite_differences(problem.flow))
    return problem


def _format_key(lam: float) -> str:
    return f"{lam:.9g}"


def _read_objectives(path: Path, particle_count: int) -> dict[str, Tensor]:
    """The stored J by λ. A missing or corrupt file counts as empty."""
    try:
        tensors = hub.read_tensors(path)
    except SmallFMError:
        return {}
    return {key: values for key, values in tensors.items() if values.shape == (particle_count,)}


def _write_objectives(path: Path, objectives: dict[str, Tensor]) -> None:
    with suppress(OSError, SmallFMError):  # An unwritable cache only costs time.
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            hub.write_tensors(temporary_path, objectives)
