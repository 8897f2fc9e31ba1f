"""Rewards in [0, 1] on the images that latents decode to."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from smallfm.core.errors import SmallFMError, format_value
from smallfm.data.dataset import Dataset
from smallfm.networks.decoder import Decoder
from smallfm.rewards.base import SerializableReward


@dataclass(frozen=True)
class PixelRule:
    """`model` is the latent of the target image, for likeness. The names are config.json's keys."""

    rule: Literal["brightness", "symmetry", "likeness"]
    model: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class PixelReward(SerializableReward):
    """Decodes latents (n, d) with `decoder`, and scores the images by the rule in `config`."""

    config: PixelRule
    decoder: Decoder
    bounds = (0.0, 1.0)

    @classmethod
    def from_name(cls, name: str, data: Dataset) -> PixelReward:
        """`name` is brightness, symmetry, or like:CLASS for likeness to a class's mean latent."""
        if name in ("brightness", "symmetry"):
            return cls(PixelRule(name), data.decoder)  # type: ignore[arg-type]
        if not name.startswith("like:"):
            raise SmallFMError(
                "A reward on images must be brightness, symmetry or like:CLASS, not"
                f" {format_value(name)}."
            )
        latents = data.select_points(data.resolve_label(name.removeprefix("like:")))
        if not len(latents):
            raise SmallFMError(
                f"The reward {format_value(name)} needs the training rows, and this model was"
                " published without its rows."
            )
        target = tuple(round(value, 2) for value in latents.mean(dim=0).tolist())
        return cls(PixelRule("likeness", target), data.decoder)

    @property
    def name(self) -> str:
        return self.config.rule

    def __call__(self, x: Tensor) -> Tensor:
        images = self.decoder(x)
        if self.config.rule == "brightness":
            return images.flatten(1).mean(dim=1)
        if self.config.rule == "symmetry":
            targets = images.flip(-1)
        else:
            targets = self.decoder(x.new_tensor([self.config.model]))
        return 1 - ((images - targets).square().flatten(1).mean(dim=1) + 1e-6).sqrt()

    def get_content_hash(self) -> str | None:
        if type(self) is not PixelReward:  # a subclass may override `__call__`
            return None
        return f"{self.config} {self.decoder.compute_fingerprint()}"

    def save(self, directory: Path) -> PixelRule:
        return self.config

    @classmethod
    def load(cls, config: PixelRule, directory: Path, data: Dataset) -> PixelReward | None:
        is_compatible = data.space.has_images and len(config.model) in (0, data.dim)
        return cls(config, data.decoder) if is_compatible else None

    def _get_fingerprint_values(self) -> Tensor:
        rule = torch.tensor([*self.config.rule.encode(), *self.config.model])
        return torch.cat([rule, next(self.decoder.parameters()).flatten().cpu()])
