"""The bundled image model: sample quality, sampling time, and its control against DPS."""

from statistics import fmean

import torch

from benchmarks.timing import print_table, time_interleaved
from smallfm import Pipeline, compare
from smallfm.evaluation.results import format_captured_gain
from smallfm.evaluation.scores import get_default_lams
from tests.support.image_quality import measure_image_quality

DPS_STRENGTHS = (0.5, 0.7, 1.0, 1.4, 2.0, 3.0)
# metric: (title, number format, the reference's name, the target ratio)
METRICS = {
    "accuracy": ("the classifier's accuracy", ".1%", "test", "at least 0.95"),
    "frechet": ("Fréchet distance to test images", ".2f", "training", "at most 3"),
    "novelty": ("distance to the nearest training image", ".2f", "test", "at least 1"),
    "pixel_novelty": ("the same, in pixels", ".2f", "test", "at least 1"),
    "memorization": ("to 10,000 training images, in pixels", ".2f", "samples to test", "1"),
}


def iterate_quality_rows(pipe):
    for metric, comparison in measure_image_quality(pipe).items():
        title, number_format, reference_name, target = METRICS[metric]
        yield (
            title,
            f"{comparison.samples:{number_format}}",
            f"{comparison.reference:{number_format}} ({reference_name})",
            f"{comparison.ratio:.3f}",
            target,
        )


def iterate_control_rows(pipe, particle_count=64):
    """Compare the learned control with DPS at the best of DPS_STRENGTHS for each λ."""
    baselines = {str(strength): pipe.with_rival("denoised", strength) for strength in DPS_STRENGTHS}
    board = compare({"learned": pipe, **baselines}, particles=particle_count)
    for lam in get_default_lams(pipe.model):
        best_strength = max(
            baselines, key=lambda name: torch.tensor(board[name].captured[lam]).nan_to_num(-1)
        )
        reward = fmean(row.reward_after for row in board["learned"].get_rows(lam))
        gains = (format_captured_gain(board[name], lam) for name in ("learned", best_strength))
        yield f"{lam:g}", f"{reward:.2f}", *gains, best_strength


def main():
    pipe = Pipeline.from_pretrained("fashion")
    print_table(("metric", "samples", "real images", "ratio", "target"), iterate_quality_rows(pipe))
    [seconds] = time_interleaved([lambda seed: pipe.sample(64, "Sneaker", 0.1, seed).images], 15)
    print_table(("job", "time"), [("64 steered images", f"{seconds:.3f} s")])
    headings = ("λ", "brightness", "learned control", "DPS", "its strength")
    print_table(headings, iterate_control_rows(pipe))
