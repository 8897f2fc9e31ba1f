import numpy as np
import pytest

from smallfm.scenes.clusters import find_clusters


def test_clusters_have_their_fractions_and_centres():
    random = np.random.default_rng(0)
    centres = np.repeat([[0.5, 0.5], [-0.3, 0.1]], [300, 120], axis=0)
    clustered, scattered = centres + random.normal(0, 0.01, (420, 2)), random.uniform(2, 9, (80, 2))
    path = np.stack([random.normal(size=(500, 2)), np.vstack([clustered, scattered])])
    clusters = find_clusters(path)
    assert [cluster.fraction[-1] for cluster in clusters] == [0.6, 0.24]
    assert clusters[1].centre[-1] == pytest.approx((-0.3, 0.1), abs=0.005)


def test_uniform_arc_has_no_clusters():
    angles = np.linspace(0, 2, 500)
    assert not find_clusters(0.5 * np.stack([np.cos(angles), np.sin(angles)], axis=1)[None])
