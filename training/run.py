"""A training run into a model directory. It resumes finished stages, and keeps other files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from smallfm import hub
from smallfm.core.errors import SmallFMError
from smallfm.core.files import has_visible_entries, lock_directory
from smallfm.core.progress import console
from smallfm.core.registry import get_method
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.core.validation import validate_choice
from smallfm.data.dataset import Dataset
from smallfm.data.images import ImageDataset, read_images
from smallfm.data.spaces import ImageSpace, PlaneSpace, Space
from smallfm.model.model import Model
from smallfm.model.storage import attach_network, get_networks, load_model
from smallfm.pipeline import Pipeline
from smallfm.rewards.pixels import PixelReward
from smallfm.rewards.table import TableReward
from smallfm.rewards.unsaved import UnsavedReward

from .publishing.card import write_card
from .resuming import (
    STAGING_DIRECTORY,
    clear_staging_directory,
    load_kept_stages,
    resume_staged_model,
    select_training_data,
    write_model_atomically,
)
from .reward_selection import RewardSource, select_reward
from .settings import DEFAULT_STAGES, Settings
from .stages.autoencoder import AutoencoderStage
from .stages.sequence import MODEL_STAGES, train_stage


@reset_torch_modes()
def train(
    folder: str | Path,
    data: Dataset | None = None,
    reward: RewardSource = None,
    *,
    images: str | Path | None = None,
    stages: Sequence[str] = DEFAULT_STAGES,
    overwrite: bool = False,
    command: str = "smallfm.training.train(...)",
    **settings: Any,
) -> Pipeline:
    """Train `stages` into the directory `folder`, and resume any that an interrupted run finished.

    `data` defaults to the directory's own, or else the spiral. `images`, the path of an image set,
    replaces it. `reward` is a file, a name for images, False for flows without a reward, or a
    function of points (n, d) in the data's units or of images (n, channels, h, w). The other
    keywords are the fields of `Settings`.
    """
    if data is not None and images is not None:
        raise SmallFMError("Give data or images, not both.")
    directory, image_set = Path(folder).expanduser(), None
    if images is not None:
        image_set = read_images(Path(images).expanduser())
        console.print(str(image_set))
    space = ImageSpace if image_set else _find_space(directory, data)
    run_settings, stages = _resolve_settings(settings, space), _validate_stages(stages)
    with lock_directory(directory):
        has_data = bool(data or image_set)
        existing = load_kept_stages(directory, stages, run_settings, overwrite, has_data)
        if image_set:
            data = _encode_images(image_set, run_settings, reward, command)
        model = select_training_data(existing, data, stages, directory)
        model = select_reward(model, reward, trains_value="value" in stages)
        if not image_set:
            names = ", ".join(map(repr, model.data.classes))
            console.print(f"Classes: {names}." if names else "The data has no classes.")
        has_new_reward = existing is None or (
            existing.reward.compute_fingerprint() != model.reward.compute_fingerprint()
        )
        if has_new_reward and existing and existing.has_control:
            raise SmallFMError(f"The value network in {directory} was trained for another reward.")
        hub.check_replaceable(directory, _list_output_files(model, stages), overwrite)
        working_directory = directory
        if overwrite and has_visible_entries(directory):
            # A model that is being replaced stays intact until its successor is complete.
            working_directory = directory / STAGING_DIRECTORY
            model = resume_staged_model(working_directory, model, stages, run_settings)
        elif has_new_reward:
            write_model_atomically(model, directory)
        _train_missing_stages(model, stages, run_settings, working_directory, command)
        commit_model(working_directory, directory, overwrite)
        function = reward if callable(reward) and isinstance(model.reward, UnsavedReward) else None
        return Pipeline.from_pretrained(directory, reward=function)


def commit_model(working_directory: Path, directory: Path, overwrite: bool) -> None:
    """Replace the model in `directory` by the one in `working_directory`, with a new card."""
    with hub.replace_model_atomically(directory, overwrite) as temporary:
        hub.copy_model(working_directory, temporary)
        write_card(temporary)
        for stage in hub.STAGES:
            if hub.has_network(directory / stage) and not hub.has_network(temporary / stage):
                console.print(f"The old {stage} stage does not match the new ones, and is removed.")
    if working_directory != directory:
        clear_staging_directory(working_directory)


def _find_space(directory: Path, data: Dataset | None) -> type[Space]:
    if data is None and hub.has_smallfm_config(directory):
        data = load_model(hub.locate(directory), ()).data
    return type(data.space) if data else PlaneSpace


def _resolve_settings(keywords: dict[str, Any], space: type[Space]) -> Settings:
    """Apply the space's default method, and reject an unsupported one before any training."""
    keywords = keywords | {"method": keywords.get("method") or space.default_method}
    settings = Settings(**keywords)
    if get_method(settings.method).requires_grid and not space.supports_grid:
        raise SmallFMError("The grid method needs 2-D points. Omit method, or pass 'rollout'.")
    return settings


def _validate_stages(stages: Sequence[str]) -> list[str]:
    """The distinct `stages`, in training order."""
    requested = {validate_choice("stage", stage, MODEL_STAGES) for stage in stages}
    if not requested:
        raise SmallFMError(f"stages is empty. Give one or more of {', '.join(MODEL_STAGES)}.")
    return [stage for stage in MODEL_STAGES if stage in requested]


def _encode_images(
    images: ImageDataset, settings: Settings, reward: RewardSource, command: str
) -> Dataset:
    """Train the autoencoder, and return the images' latents with their decoder."""
    if isinstance(reward, str | Path):
        # Validate the reward's name first, on a placeholder dataset with the same classes.
        placeholder = Dataset(images.labels[:, None].float(), images.labels, images.classes)
        PixelReward.from_name(str(reward), placeholder)
    data = AutoencoderStage().train(images, settings)
    data.decoder.history["command"] = command
    return data


def _train_missing_stages(
    model: Model, stages: Sequence[str], settings: Settings, directory: Path, command: str
) -> None:
    """Save each network as soon as it is trained, so that an interrupted run can resume."""
    for stage in stages:
        if stage in get_networks(model):
            console.print(f"Resuming after the finished {stage} stage.")
            continue
        network = train_stage(model, stage, settings)
        network.history["command"] = command
        model = attach_network(model, stage, network)
        with hub.replace_model_atomically(directory) as temporary:
            hub.copy_model(directory, temporary)
            network.write(temporary / stage)


def _list_output_files(model: Model, stages: Sequence[str]) -> list[str]:
    """The files that the run writes, other than configs and weights, which are always checked."""
    network_names = (*stages, *model.data.space.networks)
    names = [hub.CARD, hub.PREVIEW, *(f"{name}/{hub.HISTORY}" for name in network_names)]
    if len(model.data.points):
        names.append(hub.DATA)
    if isinstance(model.reward, TableReward):
        names.append(hub.REWARD)
    return names
