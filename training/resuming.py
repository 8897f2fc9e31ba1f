"""Which data and finished stages of a model directory a training run reuses."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from smallfm import hub
from smallfm.core.errors import SmallFMError
from smallfm.core.files import TEMPORARY_PREFIX, has_visible_entries, write_atomically
from smallfm.data.dataset import Dataset
from smallfm.data.spiral import create_spiral
from smallfm.model.model import Model
from smallfm.model.storage import get_networks, load_model, write_model
from smallfm.rewards.unsaved import UnsavedReward

from .reward_selection import UNSET_REWARD
from .settings import Settings
from .stages.sequence import MODEL_STAGES

STAGING_DIRECTORY = f"{TEMPORARY_PREFIX}unfinished"
PLAN_FILE = "plan.json"


def load_kept_stages(
    directory: Path, stages: Sequence[str], settings: Settings, overwrite: bool, has_data: bool
) -> Model | None:
    """The directory's model with the stages that this run keeps, or None to start a new one."""
    if not (directory / hub.CONFIG).exists():
        if stages[0] != "base":
            raise SmallFMError(f"{directory} holds no model. Train its base stage first.")
        if has_visible_entries(directory) and not overwrite:
            raise SmallFMError(
                f"{directory} holds other files. Choose an empty directory, or pass --overwrite to"
                " write a model among them."
            )
        return None
    # This rejects a config that is damaged or belongs to another program, and names the cause.
    snapshot = hub.locate(directory)
    if stages[0] == "base" and overwrite and has_data:
        return None
    earlier_stages = list(takewhile(lambda stage: stage != stages[0], hub.STAGES))
    model = load_model(snapshot, earlier_stages if overwrite else hub.STAGES)
    networks = get_networks(model)
    if missing := [stage for stage in earlier_stages if stage not in networks]:
        raise SmallFMError(f"{directory} has no {missing[0]} stage yet. Train that first.")
    finished = [stage for stage in stages if stage in networks]
    if finished == stages and (directory / hub.CARD).exists():
        raise SmallFMError(
            f"{directory} already holds a trained {stages[-1]} network. Pass --overwrite to replace"
            " it, or choose another directory."
        )
    for stage in finished:
        stored_settings = networks[stage].history.get("settings")
        if stored_settings != MODEL_STAGES[stage].select_settings(settings):
            raise SmallFMError(
                f"The {stage} stage in {directory} was trained with other settings:"
                f" {stored_settings}. Repeat them to resume, or pass --overwrite to restart."
            )
    return None if has_data and not networks else model


def select_training_data(
    existing: Model | None, data: Dataset | None, stages: Sequence[str], directory: Path
) -> Model:
    """A new model of `data`, or `existing` with all the rows that `stages` need."""
    if existing is None:
        data = data or create_spiral()
        training = {"rows": len(data.points), "data": data.compute_fingerprint()}
        training |= {name: net.compute_fingerprint() for name, net in data.space.networks.items()}
        # Training again on the same data keeps its credit.
        is_model = hub.has_smallfm_config(directory)
        previous = hub.read_json(directory / hub.CONFIG) if is_model else {}
        is_same_data = previous.get("training") == training
        credit = previous.get("credit", "") if is_same_data else ""
        return Model(data, UNSET_REWARD, name=directory.name, training=training, credit=credit)
    if data is not None and data.compute_fingerprint() != existing.training.get("data"):
        raise SmallFMError(
            f"{directory} was started on other data ({existing.data.name}). Choose another"
            " directory, or train all stages with --overwrite."
        )
    needs_rows = bool({"base", "conditional"} & set(stages) - get_networks(existing).keys())
    if data is None and needs_rows and len(existing.data.points) != existing.training.get("rows"):
        raise SmallFMError(
            f"{directory} holds only a sample of its rows. Give the same --data again."
        )
    return replace(existing, data=data or existing.data)


def resume_staged_model(
    staging_directory: Path, model: Model, stages: Sequence[str], settings: Settings
) -> Model:
    """`model` with the stages that an interrupted run with the same plan finished, if any."""
    kept = {stage: network.compute_fingerprint() for stage, network in get_networks(model).items()}
    plan = {
        **{stage: MODEL_STAGES[stage].select_settings(settings) for stage in stages},
        **model.training,
        "kept": kept,
        "reward": model.reward.compute_fingerprint(),
    }
    plan_path = staging_directory / PLAN_FILE
    if plan_path.exists() and hub.read_json(plan_path) == plan:
        # A user's function has no content hash, so a stage that depends on one is trained again.
        is_function = isinstance(model.reward, UnsavedReward)
        reusable = [
            name
            for name, stage in hub.STAGES.items()
            if name in kept or not (stage.is_aligned and is_function)
        ]
        staged_model = load_model(hub.locate(staging_directory), reusable)
        return replace(staged_model, data=model.data, reward=model.reward)
    clear_staging_directory(staging_directory)
    write_model_atomically(model, staging_directory)
    with write_atomically(plan_path) as temporary:
        hub.write_json(temporary, plan)
    return model


def clear_staging_directory(staging_directory: Path) -> None:
    # The plan is deleted first, so that no run resumes from a partly deleted directory.
    (staging_directory / PLAN_FILE).unlink(missing_ok=True)
    shutil.rmtree(staging_directory, ignore_errors=True)


def write_model_atomically(model: Model, directory: Path) -> None:
    with hub.replace_model_atomically(directory) as temporary:
        write_model(model, temporary)
