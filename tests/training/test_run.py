"""Training runs: reproducibility, resuming, overwriting and the choice of reward."""

import json
import shutil
import signal
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from smallfm import Pipeline, from_arrays, hub
from smallfm.training import cli, run, train
from smallfm.training.loop import Schedule
from smallfm.training.publishing.card import write_card
from smallfm.training.stages.sequence import MODEL_STAGES, train_stage
from tests.support.helpers import (
    MARKUP_CLASS_NAMES,
    create_blobs,
    edit_json,
    expect_error,
    read_visible_files,
    run_command,
    run_python,
)
from tests.support.training import CARD_CONFIG, minimize_training

SIGNAL_DURING_VALUE_STAGE = """import os, signal, pytest
from smallfm.training import cli
from smallfm.training.stages.value import ValueStage
from tests.support.training import minimize_training
minimize_training(pytest.MonkeyPatch())
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
ValueStage.fit = lambda *_: os.kill(os.getpid(), int(os.environ["SIGNAL"]))
cli.main()"""
LIMIT_FILE_SIZE = """import importlib, resource, sys, pytest
from tests.support.training import minimize_training
minimize_training(pytest.MonkeyPatch())
cli = importlib.import_module(sys.argv.pop(1))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
cli.main()"""
MOONS = ("--data", "moons", "--quick")


def read_weights(directory):
    files = read_visible_files(directory)
    return {name: content for name, content in files.items() if name.endswith(hub.WEIGHTS)}


def read_card_backups(directory):
    return [path.read_text() for path in directory.glob("README.*.md")]


def raise_interrupt(*_):
    raise KeyboardInterrupt


@pytest.fixture(autouse=True)
def minimal_training(monkeypatch):
    minimize_training(monkeypatch)


@pytest.fixture
def real_card(minimal_training, monkeypatch):
    monkeypatch.setattr(run, "write_card", lambda directory: write_card(directory, CARD_CONFIG))


@pytest.fixture
def trained_stages(monkeypatch):
    """The names of the stages that are trained during the test, in order."""
    stages = []

    def record_stage(model, stage, settings):
        stages.append(stage)
        return train_stage(model, stage, settings)

    monkeypatch.setattr(run, "train_stage", record_stage)
    return stages


def test_a_seed_gives_the_same_weights_in_one_run_or_stage_by_stage(tmp_path):
    whole, stagewise = tmp_path / "whole", tmp_path / "stagewise"
    assert run_command(cli.main, "all", whole, *MOONS) is None
    assert run_command(cli.main, "base", stagewise, *MOONS) is None
    for stage in ("conditional", "value"):
        assert run_command(cli.main, stage, stagewise, "--quick") is None
    assert len(read_weights(whole)) == 3
    assert read_weights(whole) == read_weights(stagewise)


def test_different_seeds_give_different_weights(tmp_path):
    seeds = (0, 1, 2**30)
    for seed in seeds:
        assert run_command(cli.main, "base", tmp_path / str(seed), *MOONS, "--seed", seed) is None
    weights = {read_weights(tmp_path / str(seed))[f"base/{hub.WEIGHTS}"] for seed in seeds}
    assert len(weights) == len(seeds)


def test_a_run_restores_the_global_generator(real_card, tmp_path):
    state = torch.get_rng_state()
    train(tmp_path, create_blobs(), quick=True)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_stage_requires_the_earlier_stages(model_directory):
    for stage in ("conditional", "value"):
        shutil.rmtree(model_directory / stage)
    assert "no conditional stage yet" in run_command(cli.main, "value", model_directory)


@pytest.mark.integration
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_keeps_the_old_model_and_resumes(
    model_directory, trained_stages, signal_number
):
    before = read_visible_files(model_directory)
    arguments = ("all", model_directory, *MOONS, "--overwrite")
    process = run_python(
        "-c", SIGNAL_DURING_VALUE_STAGE, *arguments, check=False, SIGNAL=str(int(signal_number))
    )
    assert process.returncode != 0
    assert "Traceback" not in process.stderr
    assert read_visible_files(model_directory) == before
    assert run_command(cli.main, *arguments, "--device", "cpu:0") is None
    assert trained_stages == ["value"]
    assert Pipeline.from_pretrained(model_directory).classes == ["upper", "lower"]
    assert not list(model_directory.glob(".*"))


def test_a_resumed_run_retrains_the_stage_that_depends_on_a_function(
    model_directory, trained_stages, monkeypatch
):
    data = from_arrays(torch.eye(3).repeat(4, 1))
    monkeypatch.setattr(run, "commit_model", raise_interrupt)
    # The two rewards agree at every point that a saved model records.
    for bonus in (0, 1):
        with pytest.raises(KeyboardInterrupt):
            train(
                model_directory,
                data,
                lambda x, bonus=bonus: x[:, 0] + bonus * (x[:, 1] - 5).relu(),
                quick=True,
                overwrite=True,
            )
    assert trained_stages == ["base", "conditional", "value", "value"]


def test_an_empty_list_of_stages_is_rejected(tmp_path):
    with expect_error("stages is empty"):
        train(tmp_path, stages=[])


def test_class_names_are_printed_before_training_starts(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(run, "train_stage", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, create_blobs())
    assert "Classes: 'left', 'right'." in capsys.readouterr().err


def test_an_unfinished_directory_resumes_only_with_the_same_data_and_settings(tmp_path):
    train(tmp_path, create_blobs(), stages=["base"], quick=True)
    base_weights = read_weights(tmp_path)
    with expect_error("other settings"):
        train(tmp_path, create_blobs(), quick=True, seed=1)
    with expect_error("other data"):
        train(tmp_path, create_blobs(122), quick=True)
    assert train(tmp_path, quick=True).classes == ["left", "right"]
    assert base_weights.items() < read_weights(tmp_path).items()


def test_nothing_is_replaced_without_overwrite(model_directory, tmp_path):
    before = read_visible_files(model_directory)
    for command in ("all", "base", "conditional", "value"):
        assert "--overwrite" in run_command(cli.main, command, model_directory, "--quick")
    assert "holds other files" in run_command(cli.main, "all", tmp_path, "--quick")
    assert read_visible_files(model_directory) == before


def test_overwriting_a_stage_removes_later_stages_and_keeps_earlier_ones(model_directory):
    base_weights = read_weights(model_directory)[f"base/{hub.WEIGHTS}"]
    (model_directory / "notes.txt").write_text("user content")
    assert run_command(cli.main, "conditional", model_directory, "--quick", "--overwrite") is None
    assert (model_directory / "notes.txt").exists()
    assert not (model_directory / "value").exists()
    assert read_weights(model_directory)[f"base/{hub.WEIGHTS}"] == base_weights


def test_overwriting_keeps_the_data_an_edited_card_and_user_files(tmp_path):
    (tmp_path / "distilled").mkdir()
    (tmp_path / "distilled" / "thesis.txt").write_text("user content")
    shutil.copytree(tmp_path / "distilled", tmp_path / "base")
    (tmp_path / hub.CARD).write_text("edited card")
    train(tmp_path, create_blobs(), overwrite=True, quick=True)
    assert train(tmp_path, overwrite=True, quick=True).classes == ["left", "right"]
    assert read_card_backups(tmp_path) == ["edited card"]
    assert len(list(tmp_path.glob("*/thesis.txt"))) == 2


def test_a_new_reward_keeps_an_edited_card(tmp_path):
    train(tmp_path, create_blobs(), stages=["base"], quick=True)
    (tmp_path / hub.CARD).write_text("edited card")
    train(tmp_path, reward=lambda points: points[:, 0], stages=["conditional"], quick=True)
    assert read_card_backups(tmp_path) == ["edited card"]


def test_a_diverging_stage_raises_and_is_not_saved(tmp_path, monkeypatch):
    def train_diverging_stage(model, stage, settings):
        config = replace(MODEL_STAGES[stage].create_config(settings), schedule=Schedule(400, 1e12))
        return train_stage(model, stage, settings, config if stage == "conditional" else None)

    monkeypatch.setattr(run, "train_stage", train_diverging_stage)
    with expect_error("diverged"):
        train(tmp_path, create_blobs(), quick=True)
    assert list(read_weights(tmp_path)) == [f"base/{hub.WEIGHTS}"]


@pytest.mark.integration
@pytest.mark.parametrize("module", ["smallfm.training.cli", "smallfm.cli"])
def test_a_full_disk_damages_neither_a_model_nor_a_figure(model_directory, module):
    arguments = {
        "smallfm.training.cli": ("all", model_directory, *MOONS, "--overwrite"),
        "smallfm.cli": ("render", model_directory / hub.PREVIEW),
    }[module]
    before = read_visible_files(model_directory)
    process = run_python("-B", "-c", LIMIT_FILE_SIZE, module, *arguments, check=False)
    assert process.stderr.splitlines()[-1].startswith("Error: Cannot write")
    assert read_visible_files(model_directory) == before


def test_a_reward_function_is_tabulated_and_its_span_scales_the_lam_range(tmp_path):
    def compute_reward(points):
        return 300 + 45 * (points[:, 0] / 4).sin()

    pipe = train(tmp_path, create_blobs(), compute_reward, quick=True)
    points = torch.tensor([[0.0, 1.0], [5.0, 4.0]])
    assert_close(pipe.reward(points), compute_reward(points), atol=0.05, rtol=0)
    assert pipe.lam_range == (3, 1000)


def test_a_constant_reward_is_rejected(tmp_path):
    with expect_error("same all over the view"):
        train(tmp_path, create_blobs(), lambda points: 0 * points[:, 0])


def test_a_table_without_a_reward_gets_default_bumps_and_a_message(real_card, tmp_path, capsys):
    table, directory = tmp_path / "t.csv", tmp_path / "model"
    table.write_text("a,b,kind\n0,0,many\n1,2,many\n2,1,many\n5,5,one\n")
    assert run_command(cli.main, "all", directory, "--data", table, "--quick") is None
    assert "No reward was given" in capsys.readouterr().err
    pipe = Pipeline.from_pretrained(directory)
    assert pipe.classes == ["many", "one"]
    assert pipe.reward([[5, 5]]) > 0.9
    assert "--data t.csv" in (directory / hub.CARD).read_text(encoding="utf-8")


def test_class_names_are_escaped_in_the_card_and_never_become_paths(model_with_markup_class_names):
    directory = model_with_markup_class_names
    assert json.loads((directory / hub.CONFIG).read_bytes())["classes"] == MARKUP_CLASS_NAMES
    card = (directory / hub.CARD).read_text(encoding="utf-8")
    assert "&#60;b&#62;x" in card
    assert "企鹅" in card
    assert not any(name in card for name in MARKUP_CLASS_NAMES[:4])
    assert read_visible_files(directory.parent).keys() <= {f"model/{name}" for name in hub.FILES}


def test_training_again_on_the_same_data_keeps_its_credit(reduced_training_steps, tmp_path):
    options = {"reward": False, "stages": ["base"], "quick": True, "overwrite": True}
    train(tmp_path, create_blobs(), **options)
    edit_json(tmp_path / "config.json", lambda config: config.update(credit="Simulated data."))
    assert train(tmp_path, create_blobs(), **options).model.credit == "Simulated data."
    assert train(tmp_path, create_blobs(122), **options).model.credit == ""
