"""Flows from N(0, I) to N(0, I/4), whose samples and tilted distributions are known."""

from smallfm import Pipeline
from smallfm.flow.noise import sample_normal


def compute_independent_velocity(x, t, label=None):
    return (t / 4 - (1 - t)) / ((1 - t) ** 2 + t**2 / 4) * x


def compute_ot_velocity(x, t, label=None):
    return -x / (2 - t)


def get_first_coordinate(x):
    return x[:, 0]


def create_gaussian_pipeline(reward=get_first_coordinate, flow=compute_independent_velocity, dim=2):
    return Pipeline.from_flow(flow, sample_normal(300, dim, 0) / 2, reward)


def compute_mean_x(run):
    return float(run.points[:, 0].mean())
