"""Soft steering against importance-weighted samples of the same flow."""

from benchmarks.timing import print_table, time_interleaved
from smallfm import Pipeline
from tests.support.measures import compare_with_reweighting

ALPHAS = (0.1, 0.3)
PARTICLE_COUNT = 5_000


def evaluate_soft_steering(pipe, alpha):
    """Report the worst label for each metric, and the time relative to the learned control."""
    metrics = [
        compare_with_reweighting(pipe, label, alpha, PARTICLE_COUNT)
        for label in pipe.model.data.all_labels
    ]
    reward_gap, distance, off_class_rate = map(max, zip(*metrics, strict=True))
    jobs = [
        lambda seed: pipe.sample(512, seed=seed, alpha=alpha),
        lambda seed: pipe.sample(512, lam=1.0, seed=seed),
    ]
    soft_seconds, control_seconds = time_interleaved(jobs, 15)
    time_ratio = f"{soft_seconds / control_seconds:.2f}×"
    return alpha, f"{reward_gap:.4f}", f"{distance:.4f}", f"{off_class_rate:.1%}", time_ratio


def main():
    pipe = Pipeline.from_pretrained()
    headings = ("α", "reward gap", "distance", "off-class rate", "time / learned control's")
    print_table(headings, (evaluate_soft_steering(pipe, alpha) for alpha in ALPHAS))
