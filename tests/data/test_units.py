"""Fitting and rounding the units that a model publishes."""

import pytest
import torch
from hypothesis import given, strategies as st

from smallfm import from_arrays
from smallfm.data import shapes
from smallfm.data.units import FILL_FRACTION, Units, fit_rounded_units, is_rounded


def test_repr_that_fingerprints_hash_is_stable():
    assert repr(Units((1.0, 2.0), (3.0, 4.0))) == "Units(centre=(1.0, 2.0), scale=(3.0, 4.0))"


def test_from_arrays_scales_each_axis_independently():
    assert from_arrays([[0, 0], [1000, 1], [500, 0.5]]).units == Units((500, 0.5), (550, 0.55))


@given(
    centre=st.sampled_from([0, 0.3, -171.37, 1.7e9]),
    sizes=st.tuples(st.floats(0.01, 1e9), st.floats(0.01, 1e9)),
    keep_aspect=st.booleans(),
)
def test_rounded_units_enclose_the_points_tightly(centre, sizes, keep_aspect):
    points = centre + torch.tensor([[-0.3, 0.1], [0.7, 1.1]]).double() * torch.tensor(sizes)
    units = fit_rounded_units(points, keep_aspect)
    x = units.to_model(points)
    assert is_rounded(units)
    assert x.abs().max() <= FILL_FRACTION + 1e-4
    assert (max if keep_aspect else min)(x[1] - x[0]) >= 1.5
    assert not keep_aspect or units.scale[0] == units.scale[1]


@pytest.mark.parametrize("maximum", [187.2, 187.5, 187.9])
def test_rounded_units_do_not_disclose_the_extreme_rows(maximum):
    points = torch.tensor([[147.0, 44], [maximum, 94]])
    assert fit_rounded_units(points) == Units((168, 68), (24, 30))


@pytest.mark.parametrize("units", [Units((167.35, 68), (24, 30)), Units((168, 68), (22.12, 30))])
def test_exact_centre_or_scale_is_not_rounded(units):
    assert not is_rounded(units)


@pytest.mark.parametrize("name", ["moons", "gaussians", "checkerboard"])
def test_built_in_shapes_have_exact_units(name):
    assert float(shapes.SHAPES[name]().points.abs().max()) == pytest.approx(FILL_FRACTION)
