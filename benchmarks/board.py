"""Every alignment method on three problems. Writes docs/board.md and its figure.

Models and results are cached in build/board, so an interrupted run resumes.
"""

import json
import math
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import NamedTuple

from benchmarks import board_tilted
from benchmarks.timing import ROOT, iterate_table_lines
from smallfm import Pipeline, ValueNet, evaluate, from_arrays, hub
from smallfm.control.guidance import compute_default_strength
from smallfm.core.registry import list_methods
from smallfm.data import shapes
from smallfm.model.storage import attach_network, save_network
from smallfm.render import charts
from smallfm.scenes.theme import CLASS_COLOURS
from smallfm.training import train
from smallfm.training.settings import Settings
from smallfm.training.stages.sequence import train_stage

CACHE_DIRECTORY = ROOT / "build" / "board"
DOCS_DIRECTORY = ROOT / "docs"
LAMS = (0.1, 1.0, 10.0)
ALPHA = 0.15
SEEDS = (0, 1, 2)
PARTICLE_COUNT = 128
TUNING_SEED = 99
TUNING_PARTICLE_COUNT = 256
TUNING_FACTORS = (2.5, 1.4)
DEFAULT_METHOD = "grid"
GUIDANCE_METHODS = list_methods("guidance")
TARGET_CAPTURED_GAIN = 0.99


class Problem(NamedTuple):
    """Without `create_data` and `reward`, the problem is the bundled model's."""

    description: str
    create_data: Callable | None = None
    reward: Callable | None = None
    label: int | None = None


def compute_step_reward(x):
    distance = (x - x.new_tensor([0.45, 0.3])).norm(dim=1)
    return (4.99 * (1 - distance / 1.1).clamp(min=0)).floor() / 4


def compute_gaussian_reward(x):
    return (-(x - 0.6).square().sum(dim=1) / 0.72).exp()


PROBLEMS = {
    "spiral": Problem("class 3 of the bundled model, with its nine narrow bumps", label=3),
    "moons": Problem(
        "two moons, with a piecewise constant reward", shapes.create_moons, compute_step_reward
    ),
    "checkerboard": Problem(
        "a checkerboard, with one broad Gaussian reward",
        shapes.create_checkerboard,
        compute_gaussian_reward,
    ),
}


def load_or_train_pipeline(problem_name, method):
    """All methods share the flow that was trained with DEFAULT_METHOD."""
    problem = PROBLEMS[problem_name]
    directory = CACHE_DIRECTORY / problem_name / method
    if method == DEFAULT_METHOD:
        if problem.create_data is None:
            return Pipeline.from_pretrained(hub.BUNDLED)
        if not (directory / hub.CARD).exists():
            train(directory, from_arrays(problem.create_data().points), problem.reward)
        return Pipeline.from_pretrained(directory)
    model = load_or_train_pipeline(problem_name, DEFAULT_METHOD).model
    if not hub.has_network(directory / "value"):
        save_network(train_stage(model, "value", Settings(method=method)), directory)
    network = ValueNet.from_pretrained(directory).requires_grad_(False)
    return Pipeline.from_model(attach_network(model, "value", network))


def tune_strength(pipe, method, label, lam):
    """Maximize J over the guidance strength, by a multiplicative search from its default."""

    def estimate_objective(strength):
        guided = pipe.with_rival(method, strength)
        run = guided.sample(TUNING_PARTICLE_COUNT, label, lam, TUNING_SEED)
        return float((run.reward - lam / 2 * run.energy).mean())

    strength = compute_default_strength(method, lam, pipe.model.reward.span)
    best_objective = estimate_objective(strength)
    for magnitude in TUNING_FACTORS:
        for factor in (1 / magnitude, magnitude):
            initial_strength = strength
            while (
                1e-4 < strength < 100
                and (objective := estimate_objective(strength * factor)) > best_objective
            ):
                strength, best_objective = strength * factor, objective
            if strength != initial_strength:
                break
    return strength


def evaluate_over_seeds(pipe, label, lam, strength=None):
    """Return the mean captured gain, its standard error, and the evaluations per sample."""
    rows = []
    for seed in SEEDS:
        rows += evaluate(pipe, lams=[lam], labels=[label], particles=PARTICLE_COUNT, seed=seed).rows
        if not rows[-1].converged:
            break
    return {
        "captured": fmean(row.captured for row in rows),
        "error": math.hypot(*(row.errors["captured"] for row in rows)) / len(rows),
        "evaluations": fmean(row.evaluations for row in rows),
        "strength": strength,
    }


def evaluate_method(problem_name, method):
    """Return a result for each of LAMS, or None where the method was not trained for that λ."""
    label = PROBLEMS[problem_name].label
    if method in GUIDANCE_METHODS:
        pipe = load_or_train_pipeline(problem_name, DEFAULT_METHOD)
        strengths = {lam: tune_strength(pipe, method, label, lam) for lam in LAMS}
        return [
            evaluate_over_seeds(pipe.with_rival(method, strength), label, lam, strength)
            for lam, strength in strengths.items()
        ]
    pipe = load_or_train_pipeline(problem_name, method)
    low, high = pipe.model.value_network.config.lam_range
    return [evaluate_over_seeds(pipe, label, lam) if low <= lam <= high else None for lam in LAMS]


def load_or_compute(name, compute):
    if not (path := CACHE_DIRECTORY / f"{name}.json").exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def format_result(result):
    if result is None:
        return "–"
    if math.isnan(result["captured"]):
        return "not converged"
    strength = f" ({result['strength']:.2g})" if result["strength"] else ""
    return f"{100 * result['captured']:.1f} ± {100 * result['error']:.1f}{strength}"


def format_objective_table(results_by_method):
    headings = ["captured gain, %", *(f"λ = {lam:g}" for lam in LAMS), "evaluations"]
    rows = []
    for method, results in results_by_method.items():
        evaluations = fmean(result["evaluations"] for result in results if result)
        rows.append((method, *map(format_result, results), f"{evaluations:,.0f}"))
    return "".join(iterate_table_lines(headings, rows))


def iterate_shortfalls(board):
    """Yield a line wherever DEFAULT_METHOD is beaten, or misses TARGET_CAPTURED_GAIN."""
    for problem_name, results_by_method in board.items():
        for index, lam in enumerate(LAMS):
            gains = {
                method: results[index]["captured"]
                for method, results in results_by_method.items()
                if results[index]
            }
            default_gain = gains[DEFAULT_METHOD]
            better = [
                f"{name} gets {gain:.1%}" for name, gain in gains.items() if gain > default_gain
            ]
            if better or default_gain < TARGET_CAPTURED_GAIN:
                comparison = f"and {', '.join(better)}" if better else "though no entry gets more"
                yield (
                    f"- On the {problem_name} at λ = {lam:g}, `{DEFAULT_METHOD}` captures"
                    f" {default_gain:.1%}, {comparison}.\n"
                )


def plot_board(board, path):
    with charts.write_chart(path, 1, len(board), (1600, 540)) as panels:
        for axes, (problem_name, results_by_method) in zip(panels, board.items(), strict=True):
            for colour, method in zip(CLASS_COLOURS, results_by_method, strict=False):
                results = results_by_method[method]
                gains, errors = (
                    [100 * result[key] if result else math.nan for result in results]
                    for key in ("captured", "error")
                )
                style = {
                    "color": colour,
                    "lw": 2.5,
                    "ls": "--" if method in GUIDANCE_METHODS else "-",
                }
                axes.errorbar(range(len(LAMS)), gains, errors, marker="o", label=method, **style)
            axes.set(xticks=range(len(LAMS)), xticklabels=[f"{lam:g}" for lam in LAMS])
            axes.set_ylim(-10, 108)
            y_label = "captured gain, %" if axes is panels[0] else ""
            charts.set_titles(axes, problem_name, "λ", y_label)
        handles, labels = panels[0].get_legend_handles_labels()
        axes.figure.legend(handles, labels, loc="outside right center", frameon=False, fontsize=16)


def main():
    board, sections = {}, []
    for name, problem in PROBLEMS.items():
        value_methods = list_methods("value") if name == "spiral" else []
        board[name] = {
            method: load_or_compute(f"{name}-{method}", partial(evaluate_method, name, method))
            for method in dict.fromkeys([DEFAULT_METHOD, *GUIDANCE_METHODS, *value_methods])
        }
        pipe = load_or_train_pipeline(name, DEFAULT_METHOD)
        lazy_rows = board_tilted.iterate_rows(name, pipe, problem.label, ALPHA, SEEDS)
        tilted_rows = load_or_compute(f"{name}-tilted", partial(list, lazy_rows))
        sections += [
            f"## {name.capitalize()}\n\nThe problem is {problem.description}.\n",
            format_objective_table(board[name]),
            "".join(iterate_table_lines(board_tilted.HEADINGS, tilted_rows)),
        ]
    plot_board(board, DOCS_DIRECTORY / "images" / "board.png")
    page = DOCS_DIRECTORY / "board.md"
    introduction = page.read_text(encoding="utf-8").partition("## Where")[0]
    shortfalls = "".join(iterate_shortfalls(board))
    text = "\n".join([f"{introduction}## Where ours loses\n", shortfalls, *sections])
    page.write_text(text, encoding="utf-8")
    print(text)
