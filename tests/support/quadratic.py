"""Problems with a quadratic reward, whose optimal control or tilted distribution is known."""

import math

import torch

from smallfm import Pipeline, from_arrays
from smallfm.data.dataset import Dataset
from smallfm.data.units import create_identity_units
from smallfm.flow.noise import sample_normal

# With p = N(0, I/4) and r = −|x − PEAK|²/2, the tilted distribution at ALPHA is N(PEAK/2, I/8).
ALPHA = 0.25
PEAK = torch.tensor([1.0, -0.5])
TILTED_MEAN = [0.5, -0.25]
TILTED_VARIANCE = [0.125, 0.125]


def compute_quadratic_reward(x):
    return -x.square().sum(dim=1) / 2


def compute_shifted_reward(x):
    return compute_quadratic_reward(x - PEAK)


def sample_tilted_distribution(count, seed):
    return PEAK / 2 + sample_normal(count, 2, seed) / math.sqrt(8)


def create_identity_dataset(dim):
    data = from_arrays(sample_normal(9, dim, 0))
    return Dataset(data.points, data.labels, (), create_identity_units(dim))


def create_zero_flow_pipeline(dim):
    """With v = 0 and the quadratic reward, a particle's optimal J is −λ|x₀|² / 2(1 + λ)."""
    data = create_identity_dataset(dim)
    return Pipeline(data, compute_quadratic_reward, lambda x, t, label: 0 * x)


def compute_optimal_control(x, t, label, lam):
    """The optimum of `create_zero_flow_pipeline`."""
    return -x / (lam + 1 - t)
