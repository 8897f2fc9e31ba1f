"""Datasets from arrays and built-in shapes: their classes, fingerprints and sample spaces."""

import numpy as np
import pytest
import torch

from smallfm import from_arrays
from smallfm.data import shapes
from smallfm.data.dataset import Dataset
from smallfm.data.neighbours import can_find_off_class, find_off_class
from smallfm.data.units import Units, create_identity_units
from tests.support.helpers import expect_error
from tests.support.own_data import find_copies

POINTS = [[0, 0], [1, 2], [2, 1]]


def create_latent_dataset():
    def decode(latents):
        return latents.sigmoid().view(-1, 1, 2, 2)

    labels = torch.zeros(3, dtype=torch.long)
    return Dataset(torch.eye(3, 4), labels, (), create_identity_units(4), decoder=decode)


@pytest.mark.parametrize(
    ("labels", "classes", "indices"),
    [
        ([10, 2, 10], ("2", "10"), [1, 0, 1]),
        ([10.0, 2.0, 10.0], ("2", "10"), [1, 0, 1]),
        (["e\u0301", "é", "e"], ("é", "e"), [0, 0, 1]),
        (["1.0", "1.1", "1.10"], ("1.0", "1.1", "1.10"), [0, 1, 2]),
    ],
)
def test_class_names_are_normalized_and_integers_are_sorted(labels, classes, indices):
    data = from_arrays(POINTS, labels)
    assert (data.classes, data.labels.tolist()) == (classes, indices)


def test_infinite_point_raises():
    with expect_error("Point 0 is NaN or infinite"):
        from_arrays([[0, np.inf], [1, 1]])


def test_missing_label_raises():
    with expect_error("label of point 1 is missing"):
        from_arrays([[0, 0], [1, 1]], ["a", None])


def test_fingerprint_that_saved_models_store_is_stable():
    points = torch.tensor([[0.5, -0.25], [0.125, 1.0]])
    data = Dataset(points, torch.tensor([0, 1]), ("a", "b"), Units((1.0, 2.0), (3.0, 4.0)))
    assert data.compute_fingerprint() == "96e21cfa869efd5f"


def test_built_in_shapes_have_their_class_counts():
    assert [len(create().classes) for create in shapes.SHAPES.values()] == [7, 2, 8, 8]


def test_word_has_a_class_for_each_distinct_letter():
    assert shapes.create_word("HELLO").classes == ("H", "E", "L", "O")


def test_word_keeps_its_aspect_ratio():
    assert shapes.create_word("HELLO").points[:, 1].abs().max() < 0.3


def test_rows_are_copies_and_on_class():
    data = shapes.create_moons().subsample(150)
    assert find_copies(data, data.select_points(0), 0).all()
    assert not find_off_class(data, data.select_points(0), 0).any()


def test_moment_matched_gaussian_is_often_off_class():
    data = shapes.create_moons().subsample(150)
    rows = data.select_points(0)
    noise = torch.randn(500, 2, generator=torch.Generator().manual_seed(0))
    assert find_off_class(data, rows.mean(dim=0) + rows.std(dim=0) * noise, 0).float().mean() > 0.4


@pytest.mark.parametrize(
    ("dim", "expected"),
    [
        (1, (False, True, False, "rollout")),
        (2, (True, False, False, "grid")),
        (3, (False, True, True, "rollout")),
    ],
)
def test_space_capabilities_depend_on_the_dimension(dim, expected):
    space = from_arrays(np.eye(4, dim)).space
    assert expected == (
        space.supports_grid,
        space.needs_projection,
        space.is_high_dimensional,
        space.default_method,
    )


def test_point_rewards_receive_the_datas_units():
    data = from_arrays(POINTS)
    torch.testing.assert_close(data.space.to_reward_input(data.points), torch.tensor(POINTS) * 1.0)


def test_decoding_points_raises():
    with expect_error("has no images"):
        from_arrays(POINTS).space.decode_images(torch.zeros(1, 2))


def test_grid_error_names_the_feature_and_the_dimension():
    with expect_error("GridWind requires 2-D points, but the data is 4-D") as caught:
        create_latent_dataset().space.validate_supports_grid("GridWind", "wind")
    assert caught.value.key == "wind"


def test_image_rewards_may_mutate_their_input():
    latents = torch.zeros(1, 4, requires_grad=True)
    create_latent_dataset().space.to_reward_input(latents).mul_(4).sum().backward()
    assert latents.grad.tolist() == [[1, 1, 1, 1]]


def test_off_class_rate_is_unavailable_for_latents():
    assert can_find_off_class(from_arrays(POINTS))
    assert not can_find_off_class(create_latent_dataset())
