"""The accuracy of the bundled flows and control."""

from statistics import fmean

import numpy as np

from benchmarks.timing import print_table, time_call
from smallfm import Pipeline, evaluate
from smallfm.evaluation.results import format_captured_gain
from smallfm.evaluation.scores import get_default_lams
from smallfm.model.off_class import measure_off_class_rates
from tests.support.measures import (
    compute_control_cosines,
    compute_kolmogorov_distance,
    compute_median_cosine,
    measure_value_agreement,
)

TIMES = np.linspace(0.01, 0.99, 34).tolist()
HEADINGS = (
    "λ",
    "best J",
    "captured",
    "worst label",
    "on-class rate",
    "cosine with the HJB solver",
    "the same, t > 0.9",
    "cosine with −∇V",
    "−V minus J",
)


def format_row(pipe, score, cosines_by_label, lam):
    """The last four cells are those of the worst label."""
    rows = score.get_rows(lam)
    cosines = [by_lam[lam] for by_lam in cosines_by_label]
    agreements = [
        measure_value_agreement(pipe, label, lam, 512) for label in pipe.model.data.all_labels
    ]
    return (
        f"{lam:g}",
        f"{fmean(row.best_j for row in rows):.3f}",
        format_captured_gain(score, lam),
        f"{min(row.captured for row in rows):.1%}",
        f"{fmean(row.on_class for row in rows):.0%}",
        f"{min(map(compute_median_cosine, cosines)):.3f}",
        f"{min(compute_median_cosine(by_time, after=0.9) for by_time in cosines):.3f}",
        f"{min(cosine for cosine, _ in agreements):.3f}",
        f"{max(abs(gap) for _, gap in agreements):.3f}",
    )


def main():
    pipe = Pipeline.from_pretrained()
    labels, lams = pipe.model.data.all_labels, get_default_lams(pipe.model)
    print("Off-class rates:", measure_off_class_rates(pipe.model))
    distances = [
        compute_kolmogorov_distance(pipe.sample(5000, label).points, label) for label in labels
    ]
    print(f"Largest Kolmogorov distance along an arc: {max(distances):.3f}\n")
    seconds, _ = time_call(evaluate, pipe, pipe.wind)
    print(f"`evaluate` of a user's function as fast as the bundled control: {seconds:.1f} s\n")
    score = evaluate(pipe)
    cosines_by_label = [compute_control_cosines(pipe, label, lams, TIMES) for label in labels]
    print_table(HEADINGS, (format_row(pipe, score, cosines_by_label, lam) for lam in lams))
    print(f"J without control: {fmean(row.reward_before for row in score.rows):.3f}")
