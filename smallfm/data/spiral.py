"""The article's example: a spiral in seven classes, and a reward of nine Gaussian bumps."""

import math

import torch
from torch import Tensor

from smallfm.data.dataset import AnalyticDistribution, Dataset

CLASS_COUNT = 7
POINTS_PER_CLASS = 300
NOISE_STD = 0.02
SEED = 4  # a typical draw: 0.29% of its points are off-class, against 0.27% expected
START_ANGLE = math.pi / 2
END_ANGLE = 5 * math.pi
OFF_CLASS_DISTANCE = 3 * NOISE_STD

# centre x, centre y, σx, σy, weight
BUMPS = (
    (-0.64, 0.58, 0.10, 0.10, 1.00),
    (0.58, 0.46, 0.09, 0.10, 0.80),
    (-0.28, -0.64, 0.10, 0.09, 0.86),
    (0.27, -0.43, 0.05, 0.04, 0.74),
    (-0.74, -0.06, 0.09, 0.10, 0.70),
    (0.20, 0.70, 0.12, 0.11, 0.92),
    (-0.40, 0.34, 0.08, 0.10, 0.66),
    (0.61, -0.42, 0.09, 0.09, 1.00),
    (-0.10, -0.15, 0.12, 0.10, 0.78),
)


def compute_arc_points(label: int | None, count: int) -> Tensor:
    """Return `count` points (a cos a, a sin a) / 5π, evenly spaced in a over one class or all."""
    angle_per_class = (END_ANGLE - START_ANGLE) / CLASS_COUNT
    start, end = (0, CLASS_COUNT) if label is None else (label, label + 1)
    angles = START_ANGLE + angle_per_class * torch.linspace(start, end, count)
    return torch.stack([angles * angles.cos(), angles * angles.sin()], dim=1) / END_ANGLE


def create_spiral() -> Dataset:
    """Create the noisy spiral: 2,100 points, in classes 0 to 6 from the centre outwards."""
    curve = compute_arc_points(None, CLASS_COUNT * POINTS_PER_CLASS)
    noise = torch.randn(curve.shape, generator=torch.Generator().manual_seed(SEED))
    labels = torch.arange(CLASS_COUNT).repeat_interleave(POINTS_PER_CLASS)
    classes = tuple(map(str, range(CLASS_COUNT)))
    points = curve + NOISE_STD * noise
    return Dataset(points, labels, classes, name="spiral", distribution=DISTRIBUTION)


def project_onto_arc(points: Tensor, label: int | None) -> tuple[Tensor, Tensor]:
    """Return each point's distance from the arc and its position on it from 0 to 1, (n,) each."""
    curve = compute_arc_points(label, 2000 if label is None else 400).to(points)
    distances, indices = torch.cdist(points, curve).min(dim=1)
    return distances, indices / (len(curve) - 1)


def find_off_class(points: Tensor, label: int | None) -> Tensor:
    """Return a mask (n,) of the points more than OFF_CLASS_DISTANCE from the arc of `label`."""
    return project_onto_arc(points, label)[0] > OFF_CLASS_DISTANCE


DISTRIBUTION = AnalyticDistribution(
    find_off_class, BUMPS, credit="The spiral and its reward are the article's."
)
