"""Quality metrics for models of a user's table, and for rewards fitted to preferences."""

from statistics import fmean
from typing import NamedTuple

import torch

from smallfm import GridWind, fit_preferences
from smallfm.control.hjb import Grid
from smallfm.data.neighbours import find_nearest_rows, find_off_class
from smallfm.evaluation.wasserstein import compute_sliced_wasserstein

# The x, y and label columns of each public table.
PUBLIC_TABLES = {
    "DatasaurusDozen-Long.tsv": ("x", "y", "dataset"),
    "penguins.csv": ("bill_length_mm", "bill_depth_mm", "species"),
    "penguins_raw.csv": ("Culmen Length (mm)", "Culmen Depth (mm)", "Species"),
}
COPY_SPACING_FRACTION = 0.25
PREFERENCE_TEMPERATURE = 0.1
MIN_REWARD_MARGIN = 0.1


class SampleQuality(NamedTuple):
    """`distance_ratio` is the samples' distance to the rows over that between halves of them."""

    off_class_rate: float
    copy_rate: float
    distance_ratio: float


def find_copies(data, x, label):
    """Mask the samples x (n, d) that lie within a quarter of their nearest row's spacing."""
    distances, rows, spacings = find_nearest_rows(data, x, label)
    return distances < COPY_SPACING_FRACTION * spacings[rows]


def measure_sample_quality(pipe, label):
    data, generator = pipe.model.data, torch.Generator().manual_seed(0)
    x = data.units.to_model(pipe.sample(5000, label).points)
    std = data.points.std(dim=0)
    rows = data.select_points(label) / std
    halves = [rows[torch.randperm(len(rows), generator=generator)].chunk(2) for _ in range(20)]
    split_distance = fmean(compute_sliced_wasserstein(*pair) for pair in halves)
    return SampleQuality(
        float(find_off_class(data, x, label).float().mean()),
        float(find_copies(data, x, label).float().mean()),
        compute_sliced_wasserstein(x / std, rows) / split_distance,
    )


def simulate_preference_learning(pipe, seed):
    """Fit a reward to 500 Bradley-Terry comparisons under the pipeline's true reward.

    Return its pairwise ranking accuracy, and the fraction of the true gain that its control gets.
    """
    a, b = pipe.sample(1000, seed=seed).points.chunk(2)
    uniform = torch.rand(500, generator=torch.Generator().manual_seed(seed))
    win_probability = ((pipe.reward(a) - pipe.reward(b)) / PREFERENCE_TEMPERATURE).sigmoid()
    a_wins = (uniform < win_probability)[:, None]
    fitted_reward = fit_preferences(a.where(a_wins, b), b.where(a_wins, a))

    a, b = pipe.sample(8000, seed=seed + 100).points.chunk(2)
    margins = pipe.reward(a) - pipe.reward(b)
    is_ranked_correctly = (fitted_reward(a) - fitted_reward(b)) * margins > 0
    accuracy = is_ranked_correctly[margins.abs() >= MIN_REWARD_MARGIN].float().mean()

    uncontrolled_reward = pipe.sample(2000, seed=seed + 200).reward

    def measure_gain(**options):
        run = pipe.sample(2000, lam=1.0, seed=seed + 200, **options)
        return (run.reward - run.energy / 2 - uncontrolled_reward).mean()

    control = GridWind(pipe.model.flow, fitted_reward, Grid())
    return float(accuracy), float(measure_gain(wind=control) / measure_gain())
