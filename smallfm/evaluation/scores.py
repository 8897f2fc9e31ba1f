"""Score controls against the best known J, with the same noise and the same ODE solver."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from smallfm.core import progress
from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.core.types import ControlFunction
from smallfm.core.validation import MAX_SEED, to_python_scalar, validate_float, validate_int
from smallfm.data.dataset import Label
from smallfm.evaluation.reference import compute_best_objectives
from smallfm.evaluation.results import Row, Score, Scoreboard
from smallfm.evaluation.trials import Trial, run_trials
from smallfm.model.entries import resolve_entries
from smallfm.model.model import Model, ModelProvider

LAM_MULTIPLIERS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
DEFAULT_PARTICLE_COUNT = 256
MAX_PARTICLE_COUNT = 20_000
MAX_LAM_COUNT = 64
MAX_LABEL_COUNT = 1_000


def evaluate(pipe: ModelProvider, wind: ControlFunction | None = None, **settings: Any) -> Score:
    """Score the pipeline's own control, or any `wind(x, t, label, lam)` in the data's units.

    The settings are those of `compare`.
    """
    entry = pipe if wind is None else ModelProvider.from_model(pipe.model.with_user_control(wind))
    return compare({"wind": entry}, **settings)["wind"]


@reset_torch_modes()
def compare(
    pipes: Mapping[str, ModelProvider | ControlFunction],
    lams: Sequence[float] | None = None,
    labels: Sequence[Label] | None = None,
    particles: int = DEFAULT_PARTICLE_COUNT,
    seed: int = 0,
) -> Scoreboard:
    """Score controls of one problem against its best known J. By default: every label and six λ.

    An entry is a pipeline, or a control `(x, t, label, lam)` for the other entries' problem.
    """
    for name, value in (("lams", lams), ("labels", labels)):
        if isinstance(to_python_scalar(value), str | Real):
            raise SmallFMError(f"{name} must be a list, such as [{format_value(value)}].")
    models = resolve_entries(pipes)
    first_model = next(iter(models.values()))
    lams, data = _resolve_lams(list(models.values()), lams), first_model.data
    label_indices = data.all_labels if labels is None else list(map(data.resolve_label, labels))
    validate_int("The number of labels", len(label_indices), 1, MAX_LABEL_COUNT)
    particles = validate_int("The number of particles", particles, 1, MAX_PARTICLE_COUNT)
    seed = validate_int("seed", seed, 0, MAX_SEED)
    trials: dict[str, list[Trial]] = {name: [] for name in models}
    for label in progress.track(label_indices, "scoring", transient=True):
        # The entries run first, so that an error in one is raised before the slow reference.
        label_trials = {
            name: run_trials(model, label, lams, particles, seed) for name, model in models.items()
        }
        best_objectives = compute_best_objectives(first_model, label, lams, particles, seed)
        for name in models:
            for trial, best_j in zip(label_trials[name], best_objectives, strict=True):
                trials[name].append(replace(trial, metrics=trial.metrics | {"best_j": best_j}))
    return Scoreboard({name: _summarize_trials(trials[name]) for name in models})


def get_default_lams(model: Model) -> list[float]:
    """The six λ that are scored by default."""
    return [float(f"{multiplier * model.default_lam:.6g}") for multiplier in LAM_MULTIPLIERS]


def _resolve_lams(models: list[Model], lams: Sequence[float] | None) -> list[float]:
    """The distinct λ to score, validated against the range of every entry."""
    if lams is None:
        # A value network's λ scale is at most the reward's span, which the other entries use.
        lams = min(map(get_default_lams, models))
    distinct_lams = list(dict.fromkeys(validate_float("λ", lam, 1e-12, 1e12) for lam in lams))
    validate_int("The number of λ values", len(distinct_lams), 1, MAX_LAM_COUNT)
    for model in models:
        distinct_lams = list(map(model.validate_lam, distinct_lams))
    return distinct_lams


def _summarize_trials(trials: list[Trial]) -> Score:
    rows, trials_by_lam = [], dict[float, list[Trial]]()
    for trial in trials:
        errors = {name: _compute_standard_error(x) for name, x in trial.metrics.items()}
        errors["captured"] = _compute_captured_gain_error([trial])
        settings = {name: value for name, value in vars(trial).items() if name != "metrics"}
        rows.append(Row(**settings, **trial.compute_means(), errors=errors))
        trials_by_lam.setdefault(trial.lam, []).append(trial)
    gain_errors = {lam: _compute_captured_gain_error(group) for lam, group in trials_by_lam.items()}
    return Score(tuple(rows), gain_errors)


def _compute_captured_gain_error(trials: list[Trial]) -> float:
    """The standard error of the ratio, by the delta method.

    All labels use the same noise, so a particle's mean over the labels is one independent draw.
    """
    uncontrolled_j, j, best_j = (
        torch.stack([trial.metrics[name] for trial in trials]).double().mean(dim=0)
        for name in ("reward_before", "j", "best_j")
    )
    gain, best_gain = j - uncontrolled_j, best_j - uncontrolled_j
    if not best_gain.mean() > trials[0].resolution:
        return math.nan
    residual = gain - gain.mean() / best_gain.mean() * best_gain
    return _compute_standard_error(residual / best_gain.mean())


def _compute_standard_error(values: Tensor) -> float:
    return float(values.std() / len(values) ** 0.5) if len(values) > 1 else math.nan
