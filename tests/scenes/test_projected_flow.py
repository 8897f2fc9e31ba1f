"""The projection of a high-dimensional flow on a plane."""

import pytest
import torch
from torch.testing import assert_close

from smallfm import Pipeline, PointFlow, from_arrays
from smallfm.data.dataset import Dataset
from smallfm.flow.noise import sample_normal, sample_sobol_normal
from smallfm.flow.ode import iterate_ode_states
from smallfm.scenes.layouts import build_figure
from smallfm.scenes.projection import Plane, estimate_mean_field
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import Simulator


@pytest.fixture(scope="module")
def data():
    return from_arrays(sample_normal(6, 7, 0))


@pytest.fixture(scope="module")
def axes(data):
    return Plane.fit([data.points], [sample_normal(9, 7, 1)]).axes


@pytest.fixture(scope="module")
def flows(data, axes):
    """The exact flows to the 7-D points and to their projections."""
    return PointFlow(data, 0.1), PointFlow(Dataset(data.points @ axes.T, data.labels, ()), 0.1)


@pytest.fixture(scope="module")
def states(flows):
    """(t, the 7-D flow's particles, the 2-D flow's particles) at every fifth step."""
    full, planar = (
        list(iterate_ode_states(flow, sample_sobol_normal(8_192, dim)))[4::5]
        for flow, dim in zip(flows, (7, 2), strict=True)
    )
    return [(a.t, a.x, b.x) for a, b in zip(full, planar, strict=True)]


def test_plane_axes_are_orthonormal(axes):
    assert_close(axes @ axes.T, torch.eye(2))


def test_projected_particles_have_the_marginals_of_the_planar_flow(axes, states):
    levels = torch.linspace(0.02, 0.98, 49)
    for _, x, planar_x in states:
        for direction in torch.nn.functional.normalize(sample_normal(4, 2, 2)):
            actual, expected = ((z @ direction).quantile(levels) for z in (x @ axes.T, planar_x))
            assert (actual - expected).abs().mean() < 0.02


def test_mean_field_matches_the_planar_flow_and_projected_velocities_do_not(axes, flows, states):
    full_flow, planar_flow = flows
    for t, x, planar_x in (state for state in states if state[0] < 0.8):
        projected_x, projected_v, queries = x @ axes.T, full_flow(x, t) @ axes.T, planar_x[:64]
        expected = planar_flow(queries, t)
        mean_field = estimate_mean_field(projected_x, projected_v, queries)
        assert (mean_field - expected).norm() < 0.12 * expected.norm()
        planar_v = planar_flow(projected_x, t)
        assert (projected_v - planar_v).norm() > 0.12 * planar_v.norm()


def test_caption_gives_the_planes_fraction_of_the_control_energy():
    data, u = from_arrays(sample_normal(200, 4, 0)), torch.tensor([3.0, 0, 4, 0])
    pipe = Pipeline(data, lambda x: x[:, 0], PointFlow(data, 0.2), lambda x, *_: 0 * x + u / 9)
    simulator = Simulator(pipe.model)
    fraction = (simulator.fit_plane(None).axes @ u).square().sum() / u.square().sum()
    clock = build_figure(simulator, Scene(lam=1, particles=64)).clock
    assert clock[0] == f"a plane in 4-D, with {fraction:.0%} of the wind · t = 0.00"
