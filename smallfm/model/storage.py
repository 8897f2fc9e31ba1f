"""Loading a model from its directory, and saving it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field

from smallfm import hub
from smallfm.control.learned import NetworkControl
from smallfm.core.errors import SmallFMError
from smallfm.core.files import copy_files
from smallfm.core.validation import validate_choice
from smallfm.data import spiral
from smallfm.data.dataset import MAX_CLASSES, Dataset
from smallfm.data.units import Units
from smallfm.hub.layout import check_format
from smallfm.model.model import Model
from smallfm.networks.base import Network
from smallfm.networks.decoder import Decoder
from smallfm.networks.flows import BaseFlowNetwork, ConditionalFlowNetwork
from smallfm.networks.value import ValueNetwork
from smallfm.rewards.serialization import (
    REWARD_TYPES,
    get_type_tag,
    infer_type_tag,
    to_serializable,
)

MAX_SAVED_ROWS_PER_CLASS = 2_000
MAX_SAVED_ROWS = 16_000
DEFAULT_NETWORK_TYPES: Mapping[str, type[Network]] = {
    "base": BaseFlowNetwork,
    "conditional": ConditionalFlowNetwork,
    "value": ValueNetwork,
    "distilled": ConditionalFlowNetwork,
}


@dataclass(frozen=True)
class ModelConfig[RewardConfig]:
    """The top-level config.json. The tag `reward_type` selects the schema of `reward`."""

    added_later: ClassVar = {"reward_type": None, "credit": ""}

    name: str
    is_spiral: bool
    classes: Annotated[tuple[str, ...], Field(max_length=MAX_CLASSES)]
    units: Units
    reward_type: Any
    reward: RewardConfig
    training: dict[str, Any]
    credit: str

    def __post_init__(self) -> None:
        if len(set(self.classes)) != len(self.classes):
            raise SmallFMError("classes has a duplicate. Each class needs a name of its own.")


def load_model(
    snapshot: hub.Snapshot,
    stages: Iterable[str] = hub.STAGES,
    network_types: Mapping[str, type[Network]] = DEFAULT_NETWORK_TYPES,
) -> Model:
    """Load those of `stages` that the directory has, and check that they are compatible."""
    directory = snapshot.directory
    config = _read_model_config(directory)
    data = _read_dataset(directory, config)
    reward = REWARD_TYPES[config.reward_type].reward_class.load(config.reward, directory, data)
    if reward is None:
        raise SmallFMError(
            f"The {config.reward_type} reward in {directory / hub.CONFIG} does not fit the model's"
            f" {data.space.sample_noun}, which have dim={data.dim}."
        )
    model = Model(
        data,
        reward,
        name=snapshot.name,
        source=snapshot.source,
        training=config.training,
        credit=config.credit,
    )
    for stage in stages:
        if hub.has_network(directory / stage):
            network = network_types[stage].read(directory / stage).requires_grad_(False)
            model = attach_network(model, stage, network)
    return model


def attach_network(model: Model, stage: str, network: Network) -> Model:
    """A copy of `model` with `network` as its `stage`. Raises if it was trained for another."""
    _check_network_fits(model, stage, network)
    if isinstance(network, ValueNetwork):
        control = NetworkControl(network, model.get_flow("conditional"), model.reward)
        return replace(model, control=control)
    return replace(model, **{hub.STAGES[stage].part: network})  # type: ignore[arg-type]


def compute_fingerprints(model: Model) -> dict[str, str]:
    """The `trained_for` entry of a network that is aligned to this flow and this reward."""
    flow = model.get_flow("conditional")
    assert isinstance(flow, Network)
    return {"flow": flow.compute_fingerprint(), "reward": model.reward.compute_fingerprint()}


def get_networks(model: Model) -> dict[str, Network]:
    """The stages of `model` that are networks, by name."""
    return {stage: part for stage, part in _get_parts(model).items() if isinstance(part, Network)}


def save_model(model: Model, directory: Path, origin: Path | None) -> None:
    """Replace any model in `directory` atomically. `origin` is where `model` was loaded from."""
    with hub.replace_model_atomically(directory) as staging:
        hub.check_replaceable(directory, [hub.CARD])
        write_model(model, staging)
        # `directory` comes last, so that edits to its card are kept.
        for source in filter(None, (origin, directory)):
            _copy_config_if_equivalent(source, staging)
            hub.copy_card_if_current(source, staging)


def save_network(network: Network, directory: Path) -> None:
    """Write one network's subdirectory, unless the model in `directory` would no longer load."""
    with hub.replace_model_atomically(directory) as staging:
        hub.copy_model(directory, staging)
        network.write(staging / network.stage)
        try:
            if hub.has_smallfm_config(staging):
                load_model(hub.Snapshot(staging, directory.name, {}))
        except SmallFMError as error:
            raise SmallFMError(
                f"This {network.stage} network cannot be saved alone into the model in"
                f" {directory}. {error} Or save it to another directory."
            ) from error
        hub.copy_card_if_current(directory, staging)


def write_model(model: Model, directory: Path) -> None:
    """Write every file except the card and the preview to the empty `directory`."""
    data = model.data
    if model.noise_scale != 1 or model.tuned_flow is not None:
        raise SmallFMError(
            "Only networks can be saved, and a flow given to from_flow or with_flow is not one."
        )
    reward = to_serializable(model.reward, data)
    config = ModelConfig(
        name=data.name,
        is_spiral=data.distribution == spiral.DISTRIBUTION,
        classes=data.classes,
        units=data.units,
        reward_type=get_type_tag(reward),
        reward=reward.save(directory),
        training=model.training,
        credit=model.credit or (data.distribution.credit if data.distribution else ""),
    )
    hub.write_config(directory / hub.CONFIG, config)
    if len(data.points):
        saved = subsample_saved_points(data)
        hub.write_tensors(directory / hub.DATA, {"points": saved.points, "labels": saved.labels})
    for name, network in data.space.networks.items():
        network.write(directory / name)
    for stage, part in _get_parts(model).items():
        if not isinstance(part, Network):
            raise SmallFMError(
                f"Only networks can be saved, and the {stage} stage is not one. A pipeline from"
                " with_wind or with_rival holds a function there."
            )
        _check_network_fits(model, stage, part)
        part.write(directory / stage)


def subsample_saved_points(data: Dataset) -> Dataset:
    """The subset of `data` that a model directory holds."""
    class_count = max(len(data.classes), 1)
    return data.subsample(min(MAX_SAVED_ROWS_PER_CLASS, MAX_SAVED_ROWS // class_count))


def _get_parts(model: Model) -> dict[str, Any]:
    """What `model` has for each stage: a network, or a function that replaces one."""
    parts = {name: getattr(model, stage.part) for name, stage in hub.STAGES.items()}
    if model.value_network is not None:
        parts["value"] = model.value_network
    return {name: part for name, part in parts.items() if part is not None}


def _check_network_fits(model: Model, stage: str, network: Network) -> None:
    config, subject = network.config, f"The {stage} network of {model.name}"
    class_count = config.classes if stage == "base" else len(model.data.classes)
    if (network.stage, config.dim, config.classes) != (stage, model.data.dim, class_count):
        raise SmallFMError(
            f"{subject} does not fit: it is a {network.stage} network for {config.classes} classes"
            f" in {config.dim} dimensions, and the model has {class_count} in {model.data.dim}."
        )
    if hub.STAGES[stage].is_aligned:
        for part, expected in compute_fingerprints(model).items():
            if config.trained_for.get(part) != expected:
                raise SmallFMError(f"{subject} was trained for another {part}. Train it again.")


def _read_model_config(directory: Path) -> ModelConfig[Any]:
    """Read config.json, and fill in the reward's tag and the credit if it predates them."""
    path = directory / hub.CONFIG
    content = check_format(path, str(directory))
    tag = content.get("reward_type", infer_type_tag(content.get("reward")))
    reward_type = REWARD_TYPES[validate_choice(f"reward_type in {path}", tag, REWARD_TYPES)]
    config = hub.read_config(path, ModelConfig[reward_type.config_class])  # type: ignore[name-defined]
    credit = config.credit or (spiral.DISTRIBUTION.credit if config.is_spiral else "")
    return replace(config, reward_type=tag, credit=credit)


def _copy_config_if_equivalent(source: Path, staging: Path) -> None:
    """Keep the bytes of an unchanged config in an older form, so that its card stays current."""
    with suppress(SmallFMError):  # `source` may hold no valid config
        if _read_model_config(source) == _read_model_config(staging):
            copy_files(source, staging, [hub.CONFIG])


def _read_dataset(directory: Path, config: ModelConfig[Any]) -> Dataset:
    dim, class_count = len(config.units.centre), max(len(config.classes), 1)
    points, labels = torch.empty(0, dim), torch.empty(0, dtype=torch.long)
    if not config.training.get("data_withheld"):
        tensors = hub.read_tensors(directory / hub.DATA)
        points, labels = tensors.get("points", points), tensors.get("labels", labels)
        has_valid_shapes = labels.dim() == 1 and points.shape == (len(labels), dim)
        if not has_valid_shapes or labels.unique().tolist() != list(range(class_count)):
            raise SmallFMError(f"{directory / hub.DATA} does not fit the classes in {hub.CONFIG}.")
    decoder = None
    if hub.DECODER in config.training:
        decoder = Decoder.read(directory / hub.DECODER).requires_grad_(False)
        if decoder.compute_fingerprint() != config.training[hub.DECODER]:
            raise SmallFMError(f"The decoder in {directory} is not the one that its flows need.")
    distribution = spiral.DISTRIBUTION if config.is_spiral else None
    return Dataset(
        points.float(),
        labels.long(),
        config.classes,
        config.units,
        config.name,
        distribution,
        decoder,
    )
