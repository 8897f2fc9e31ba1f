"""A model on another device. Pipelines share their parts, so none is moved in place."""

from copy import deepcopy
from dataclasses import fields, is_dataclass, replace
from typing import Any

import torch

from smallfm.model.model import Model
from smallfm.networks.base import Network


def copy_to_device(model: Model, device: torch.device) -> Model:
    """`model` with a copy of each of its networks that is not on `device` already."""
    copies: dict[int, Any] = {}

    def move(part: Any) -> Any:
        if id(part) not in copies:
            copies[id(part)] = copy_part(part)
        return copies[id(part)]

    def copy_part(part: Any) -> Any:
        if isinstance(part, Network):
            return part if next(part.parameters()).device == device else deepcopy(part).to(device)
        if not is_dataclass(part) or not type(part).__module__.startswith("smallfm."):
            return part
        values = {field.name: getattr(part, field.name) for field in fields(part)}
        moved = {name: move(value) for name, value in values.items() if move(value) is not value}
        return replace(part, **moved) if moved else part  # type: ignore[type-var]

    return move(model)
