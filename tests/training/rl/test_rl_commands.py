import json

import gymnasium as gym
import pytest
from PIL import Image

from smallfm import hub
from smallfm.flow.noise import sample_normal
from smallfm.training import cli
from smallfm.training.rl.policies import load_policy
from tests.support.files import USER_CONTENT, write_user_file
from tests.support.helpers import read_visible_files, run_command


def run_soft_q(directory, *options):
    return run_command(
        cli.main, "soft-q", "CartPole-v1", directory, "--steps", 30, "--overwrite", *options
    )


@pytest.mark.parametrize(
    ("command", "env"),
    [("soft-q", "CartPole-v1"), ("soft-q", "FrozenLake-v1"), ("sac", "Pendulum-v1")],
)
def test_command_saves_a_loadable_policy_and_a_learning_curve(tmp_path, command, env):
    assert run_command(cli.main, command, env, tmp_path, "--steps", 30, "--rate", 0.01) is None
    policy = load_policy(tmp_path)
    action = policy.act(sample_normal(1, policy.config.observations, 0)[0].numpy())
    assert gym.make(env).action_space.contains(action)
    assert json.loads((tmp_path / "history.json").read_text())["episodes"]
    assert Image.open(tmp_path / "curve.png").size == (800, 500)
    assert "--overwrite" in run_command(cli.main, command, env, tmp_path)


@pytest.mark.parametrize(
    ("command", "env", "message"),
    [
        ("soft-q", "Pendulum-v1", "discrete"),
        ("sac", "CartPole-v1", "continuous"),
        ("sac", "Nope-v0", "Cannot make"),
    ],
)
def test_incompatible_environment_is_rejected(tmp_path, command, env, message):
    assert message in run_command(cli.main, command, env, tmp_path)


@pytest.mark.parametrize("name", ["model.safetensors", "history.json", "curve.png", "policy.json"])
def test_policy_does_not_overwrite_a_user_file(tmp_path, name):
    write_user_file(tmp_path / name)
    assert f"Cannot overwrite {tmp_path / name}" in run_soft_q(tmp_path)
    assert read_visible_files(tmp_path) == {name: USER_CONTENT}


def test_overwrite_replaces_an_earlier_policy(tmp_path):
    assert run_soft_q(tmp_path) is None
    first_weights = (tmp_path / hub.WEIGHTS).read_bytes()
    assert run_soft_q(tmp_path, "--seed", 1) is None
    assert (tmp_path / hub.WEIGHTS).read_bytes() != first_weights


def test_overwrite_does_not_replace_an_edited_curve(tmp_path):
    assert run_soft_q(tmp_path) is None
    write_user_file(tmp_path / "curve.png")
    assert f"Cannot overwrite {tmp_path / 'curve.png'}" in run_soft_q(tmp_path)
