"""A reward that is computed from a few rows must not publish them."""

import shutil
from dataclasses import replace

import pytest

from smallfm import Pipeline, hub
from smallfm.rewards.pixels import PixelReward
from smallfm.training import train
from smallfm.training.publishing.privacy import check_rows_not_exposed, copy_for_publishing
from smallfm.training.publishing.space import write_static
from tests.support.helpers import edit_json, expect_error
from tests.support.small_classes import (
    COMMON_ROW_COUNT,
    compute_legacy_bumps,
    create_data_with_rare_class,
)
from tests.support.training import reduce_training_steps

DIM = 12


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("small-class") / "model"
    with pytest.MonkeyPatch.context() as monkeypatch:
        reduce_training_steps(monkeypatch)
        train(directory, create_data_with_rare_class(DIM), stages=["base"], quick=True)
    return directory


@pytest.fixture
def legacy_directory(trained_directory, tmp_path):
    directory = shutil.copytree(trained_directory, tmp_path / "legacy")
    reward = vars(compute_legacy_bumps(create_data_with_rare_class(DIM)))
    edit_json(directory / hub.CONFIG, lambda config: config.update(reward=reward))
    return directory


def test_new_model_with_a_one_row_class_is_published_without_rows(trained_directory, tmp_path):
    model = copy_for_publishing(trained_directory, tmp_path, True, None)
    assert (len(model.data.points), len(model.reward.bumps)) == (0, 1)


@pytest.mark.parametrize(("public", "with_data"), [(True, None), (False, False)])
def test_legacy_bump_is_not_published_without_rows(legacy_directory, tmp_path, public, with_data):
    with expect_error("would give rows away.*'rare'.*Train it again"):
        copy_for_publishing(legacy_directory, tmp_path / "copy", public, with_data)
    assert list(tmp_path.iterdir()) == [legacy_directory]


def test_legacy_bump_is_not_written_to_a_static_space(legacy_directory, tmp_path):
    with expect_error("would give rows away"):
        write_static(tmp_path / "space", legacy_directory, True, None)
    assert list(tmp_path.iterdir()) == [legacy_directory]


@pytest.mark.parametrize(("public", "with_data"), [(True, True), (False, None)])
def test_legacy_bump_is_published_with_rows(legacy_directory, tmp_path, public, with_data):
    model = copy_for_publishing(legacy_directory, tmp_path / "copy", public, with_data)
    assert len(model.data.points) == COMMON_ROW_COUNT + 1


def test_legacy_copy_without_rows_is_published_only_privately(legacy_directory, tmp_path):
    training = {"data_withheld": True}
    edit_json(legacy_directory / hub.CONFIG, lambda config: config.update(training=training))
    with expect_error("may give rows away"):
        copy_for_publishing(legacy_directory, tmp_path / "public", True, None)
    copy_for_publishing(legacy_directory, tmp_path / "private", False, None)


@pytest.mark.parametrize("image_count", [1, 2])
def test_likeness_to_a_small_class_is_not_published_without_rows(image_count):
    fashion = Pipeline.from_pretrained(hub.FASHION).model
    data = create_data_with_rare_class(fashion.data.dim, image_count)
    data = replace(data, decoder=fashion.data.decoder)

    def check_reward(name):
        model = replace(fashion, data=data, reward=PixelReward.from_name(name, data))
        check_rows_not_exposed(model, "model", public=True)

    check_reward("brightness")
    check_reward("like:common")
    with expect_error("would give rows away.*'rare'"):
        check_reward("like:rare")
