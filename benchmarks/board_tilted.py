"""The board's rows for the tilted distribution, with each baseline at its tuned strength."""

import math
from statistics import fmean, stdev

from smallfm import SmallFMError, evaluate_samples
from smallfm.core.registry import get_method
from smallfm.training.baselines.run import sample_rival

HEADINGS = (
    "baseline",
    "strength",
    "distance",
    "floor",
    "reward",
    "diversity",
    "evaluations per sample + in training",
)
SAMPLE_COUNT = 2_048
TUNING_SAMPLE_COUNT = 4_096
TUNING_FACTORS = (1.5, 1.2, 1 / 1.2, 1 / 1.5)
# The baselines that train take seconds for each trial, so they get fewer.
TUNING_TRIAL_COUNTS = {"best-of-n": 7, "smc": 7, "adjoint-matching": 4, "flow-grpo": 4, "soft": 4}


def sample_and_score(pipe, method, sample_count, label, alpha, strength, seed):
    run = sample_rival(pipe, method, sample_count, label, alpha, strength=strength, seed=seed)
    return run, evaluate_samples(pipe, run.points, label, alpha, run.weights, seed)


def tune_strength(score_strength, initial_strength, trial_count):
    """Minimize the distance by local search, first in the direction that corrects the reward.

    `score_strength` returns a SampleScore, or None if the baseline fails at that strength.
    """
    scores = {initial_strength: score_strength(initial_strength)}
    digits = None if isinstance(initial_strength, int) else 2
    while True:
        best = min(scores, key=lambda key: scores[key].distance if scores[key] else math.inf)
        direction = 1 if scores[best] and scores[best].reward < scores[best].exact_reward else -1
        neighbours = (round(best * factor**direction, digits) for factor in TUNING_FACTORS)
        candidates = [strength for strength in neighbours if strength not in scores]
        if len(scores) == trial_count or not candidates:
            return best
        scores[candidates[0]] = score_strength(candidates[0])


def format_mean_and_error(scores, field, digits):
    """Use the larger of the bootstrap error and the deviation across seeds.

    Only the seeds show the variance of training, but so few of them may agree by chance.
    """
    values = [getattr(score, field) for score in scores]
    bootstrap_error = fmean(getattr(score, f"{field}_error") for score in scores)
    error = max(bootstrap_error, stdev(values) if len(values) > 1 else 0) / len(values) ** 0.5
    return f"{fmean(values):.{digits}f} ± {error:.{digits}f}"


def format_scores(scores, distance_field="distance", field_prefix=""):
    return (
        format_mean_and_error(scores, distance_field, 4),
        f"{fmean(score.floor for score in scores):.4f}",
        format_mean_and_error(scores, f"{field_prefix}reward", 3),
        format_mean_and_error(scores, f"{field_prefix}diversity", 3),
    )


def evaluate_baseline(pipe, name, label, alpha, seeds):
    method = get_method(name)

    def score_on_tuning_seed(strength):
        seed = max(seeds) + 1
        try:
            return sample_and_score(pipe, name, TUNING_SAMPLE_COUNT, label, alpha, strength, seed)[
                1
            ]
        except SmallFMError:
            return None  # if every strength fails, the scored runs report the cause

    default_strength = method.implementation.config_type().strength
    strength = tune_strength(score_on_tuning_seed, default_strength, TUNING_TRIAL_COUNTS[name])
    try:
        runs, scores = _score_seeds(pipe, name, label, alpha, strength, seeds)
    except SmallFMError as error:
        return method.title, "–", str(error).split(". ")[0].split(":")[0], "–", "–", "–", "–"
    cost = f"{fmean(run.evaluations for run in runs):g}"
    if training_evaluations := fmean(run.training_evaluations for run in runs):
        cost += f" + {training_evaluations:,.0f}"
    return method.title, f"{strength:g}", *format_scores(scores), cost


def iterate_rows(problem_name, pipe, label, alpha, seeds):
    """Yield rows under HEADINGS: exact samples, the uncontrolled flow, and then each baseline."""
    # Best-of-1 is the uncontrolled flow.
    runs, scores = _score_seeds(pipe, "best-of-n", label, alpha, 1, seeds)
    title = f"**{problem_name}**, α = {alpha:g}: exact samples"
    yield title, "–", *format_scores(scores, "floor", "exact_"), "–"
    yield "uncontrolled flow", "–", *format_scores(scores), f"{runs[0].evaluations:g}"
    for name in TUNING_TRIAL_COUNTS:
        yield evaluate_baseline(pipe, name, label, alpha, seeds)


def _score_seeds(pipe, method, label, alpha, strength, seeds):
    """Return (runs, scores)."""
    pairs = [
        sample_and_score(pipe, method, SAMPLE_COUNT, label, alpha, strength, seed) for seed in seeds
    ]
    return zip(*pairs, strict=True)
