"""Training on a table with more than two columns, and using the resulting model."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from smallfm import Pipeline, evaluate, from_table, hub
from smallfm.flow.noise import sample_normal
from smallfm.render import animate
from smallfm.training import cli, train
from smallfm.training.publishing.privacy import copy_for_publishing
from tests.support.helpers import expect_error, read_visible_files, run_command
from tests.support.training import reduce_training_steps


def compute_reward(x):
    return (x[:, 1] / 10).tanh()


def train_with_command(directory, table, *options):
    """Returns the command's error message, or None."""
    return run_command(
        cli.main, "all", directory, "--data", table, "--columns", "*", "--quick", *options
    )


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Four numeric columns, of which the third is constant, and two classes."""
    path = tmp_path_factory.mktemp("table") / "secret.csv"
    rows = 10 * sample_normal(80, 3, 0).numpy() + np.array([100, 0, -5])
    lines = (f"{p:.3f},{q:.3f},7,{r:.3f},{'ab'[k % 2]}" for k, (p, q, r) in enumerate(rows))
    path.write_text("\n".join(["p,q,fixed,r,label", *lines]))
    return path


@pytest.fixture(scope="module")
def directory_4d(table, tmp_path_factory):
    directory = tmp_path_factory.mktemp("4d") / "model"
    with pytest.MonkeyPatch.context() as patch:
        reduce_training_steps(patch)
        assert train_with_command(directory, table) is None
    return directory


@pytest.fixture(scope="module")
def pipe_4d(directory_4d):
    return Pipeline.from_pretrained(directory_4d).to("cpu")


@pytest.fixture(scope="module")
def callable_reward_model(table, tmp_path_factory):
    """The directory and the pipeline of a 3-D model whose reward is a user's function."""
    directory = tmp_path_factory.mktemp("3d") / "model"
    data = from_table(table, columns=["p", "q", "r"])
    with pytest.MonkeyPatch.context() as patch:
        reduce_training_steps(patch)
        return directory, train(directory, data, compute_reward, quick=True)


def test_column_names_are_case_insensitive(table):
    assert from_table(table, columns=["r", "P"]).dim == 2


def test_grid_method_requires_two_dimensions(reduced_training_steps, table, tmp_path):
    assert "2-D points" in train_with_command(tmp_path / "model", table, "--method", "grid")


def test_unknown_device_is_reported(table, tmp_path):
    message = train_with_command(tmp_path / "model", table, "--device", "tpu9")
    assert "Cannot use the device" in message


def test_default_method_is_rollout(pipe_4d):
    assert "rollout" in repr(pipe_4d)


def test_samples_have_the_column_means(pipe_4d):
    means = pipe_4d.sample(200, "a").points.mean(dim=0)
    assert means.tolist() == pytest.approx([100, 0, 7, -5], abs=8)
    assert means[2] == pytest.approx(7, abs=0.05)


@pytest.mark.integration
def test_model_is_scored(pipe_4d):
    (row,) = evaluate(pipe_4d, lams=[pipe_4d.model.default_lam], labels=["a"], particles=8).rows
    assert row.best_j > row.reward_before


@pytest.mark.integration
def test_model_is_rendered(pipe_4d, tmp_path):
    path = animate(pipe_4d, tmp_path / "pair.png", layout="pair", lam=pipe_4d.model.default_lam)
    assert path.stat().st_size > 5_000


def test_published_copy_has_no_rows_and_no_file_name(directory_4d, tmp_path):
    published = copy_for_publishing(directory_4d, tmp_path, True, None)
    assert published.data.points.shape == (0, 4)
    assert not any(b"secret" in content for content in read_visible_files(tmp_path).values())


def test_callable_reward_is_not_saved(callable_reward_model):
    directory, _ = callable_reward_model
    assert hub.REWARD not in read_visible_files(directory)


def test_model_samples_identically_without_its_reward(callable_reward_model):
    directory, trained = callable_reward_model
    arguments = {"n": 70, "label": "a", "lam": trained.lam_range[1], "steps": 24}
    run = Pipeline.from_pretrained(directory).sample(**arguments)
    assert torch.equal(run.points, trained.sample(**arguments).points)


def test_missing_reward_raises_where_it_is_needed(callable_reward_model):
    loaded = Pipeline.from_pretrained(callable_reward_model[0])
    run = loaded.sample(70, "a", loaded.lam_range[1], steps=24)
    with expect_error("reward=function"):
        _ = run.reward
    with expect_error("reward=function"):
        evaluate(loaded, particles=2)


def test_reward_is_restored_on_loading(callable_reward_model):
    directory, trained = callable_reward_model
    arguments = {"n": 70, "label": "a", "lam": trained.lam_range[1], "steps": 24}
    run = Pipeline.from_pretrained(directory, reward=compute_reward).sample(**arguments)
    assert_close(run.reward, compute_reward(trained.sample(**arguments).points))


def test_different_reward_is_rejected_on_loading(callable_reward_model):
    with expect_error("not the reward"):
        Pipeline.from_pretrained(callable_reward_model[0], reward=lambda x: -compute_reward(x))
