"""Finds tight clusters of samples, whose overlapping dots would hide how many they are."""

import math
from dataclasses import dataclass

import numpy as np

from smallfm.scenes.layers import Array

# Radii in model coordinates. At least half of a cluster lies within its core.
CLUSTER_RADIUS = 0.1
CORE_RADIUS = 0.045
MIN_FRACTION = 0.05
MIN_SIZE = 5
MAX_RING_RATIO = 0.3  # Samples in the surrounding ring, per member. A uniform arc has more.
MAX_CANDIDATES = 400
MEAN_SHIFT_ITERATIONS = 3


@dataclass(frozen=True, eq=False)
class Cluster:
    """At each knot, the members' mean (k, 2), and those near it as a fraction (k,) of all samples.

    `median_radius` is the members' median distance from the centre at t = 1.
    """

    centre: Array
    fraction: Array
    median_radius: float


def find_clusters(path: Array) -> list[Cluster]:
    """The clusters at the end of `path` (k, n, 2), largest first."""
    samples, clusters = path[-1] @ np.array([1, 1j], np.complex64), []
    candidates = samples[:: math.ceil(len(samples) / MAX_CANDIDATES)]
    is_neighbour = abs(candidates[:, None] - candidates) < CORE_RADIUS
    is_unassigned = np.ones(len(samples), bool)
    while (counts := is_neighbour.sum(axis=1)).max() >= MIN_FRACTION / 2 * len(candidates):
        mode = densest = candidates[counts.argmax()]
        for _ in range(MEAN_SHIFT_ITERATIONS):
            mode = samples[abs(samples - mode) < CLUSTER_RADIUS].mean()
        distances = np.where(is_unassigned, abs(samples - mode), np.inf)
        if _is_cluster(distances):
            clusters.append(_create_cluster(path, distances))
            is_unassigned &= distances >= CLUSTER_RADIUS
        is_visited = abs(candidates - densest) < CLUSTER_RADIUS
        is_neighbour[is_visited] = is_neighbour[:, is_visited] = False
    return sorted(clusters, key=lambda cluster: -cluster.fraction[-1])


def _is_cluster(distances: Array) -> bool:
    """Whether the samples around a mode are many, isolated and concentrated."""
    member_distances = distances[distances < CLUSTER_RADIUS]
    size = len(member_distances)
    return bool(
        size >= max(MIN_FRACTION * len(distances), MIN_SIZE)
        and (distances < 2 * CLUSTER_RADIUS).sum() < (1 + MAX_RING_RATIO) * size
        and np.median(member_distances) < CORE_RADIUS
    )


def _create_cluster(path: Array, distances: Array) -> Cluster:
    is_member = distances < CLUSTER_RADIUS
    centre = path[:, is_member].mean(axis=1)
    is_near = np.linalg.norm(path[:, is_member] - centre[:, None], axis=2) < CLUSTER_RADIUS
    fraction = is_near.sum(axis=1) / len(distances)
    fraction[-1] = is_member.mean()
    return Cluster(centre, fraction, float(np.median(distances[is_member])))
