"""The interface of a training stage."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Generator

from smallfm import hub
from smallfm.core.seeding import create_generator, seed_torch
from smallfm.core.torch_modes import reset_torch_modes, use_float32
from smallfm.core.validation import MAX_SEED
from smallfm.model.devices import copy_to_device
from smallfm.model.model import Model
from smallfm.model.storage import compute_fingerprints
from smallfm.networks.base import Network

from ..settings import Settings


class Stage[Inputs, Config, Artifact](ABC):
    """Fits one artifact. `Config` is a dataclass of hyperparameters, with a `step_multiplier`."""

    name: ClassVar[str]
    quick_step_multiplier: ClassVar[float]

    @abstractmethod
    def create_config(self, settings: Settings) -> Config:
        """The hyperparameters that `settings` select."""

    @abstractmethod
    def derive_seed(self, seed: int) -> int:
        """This stage's seed in a run with `seed`."""

    @abstractmethod
    def fit(self, inputs: Inputs, config: Config, generator: Generator) -> Artifact:
        """Train on the generator's device, and draw every random number from the generator."""

    def select_device(self, settings: Settings) -> torch.device:
        return torch.device(settings.device)

    def select_step_multiplier(self, settings: Settings) -> float:
        return self.quick_step_multiplier if settings.quick else 1.0

    def train(self, inputs: Inputs, settings: Settings, config: Config | None = None) -> Artifact:
        """`fit` in float32, under any torch modes. `config` overrides the one of `settings`."""
        seed, device = self.derive_seed(settings.seed), self.select_device(settings)
        config = self.create_config(settings) if config is None else config
        # A user's reward may draw from the global generator, which gets a stream of its own.
        with reset_torch_modes(grad=True), use_float32(), seed_torch(seed ^ MAX_SEED, device):
            return self.fit(inputs, config, create_generator(seed, device))


class ModelStage[Config](Stage[Model, Config, Network]):
    """Adds one network to a model. `setting_names` are the `Settings` fields that only it reads."""

    seed_offset: ClassVar[int]
    setting_names: ClassVar[tuple[str, ...]]

    def derive_seed(self, seed: int) -> int:
        """Rotate `seed` left by two bits, for `seed_offset`. The generator uses only 32 bits."""
        return ((seed << 2 | seed >> 30) & MAX_SEED) ^ self.seed_offset

    def select_settings(self, settings: Settings) -> dict[str, Any]:
        """The settings that the network depends on, as its history.json stores them."""
        return {name: getattr(settings, name) for name in ("seed", "quick", *self.setting_names)}

    @reset_torch_modes(grad=True)
    def train(self, inputs: Model, settings: Settings, config: Config | None = None) -> Network:
        """The frozen network, on the CPU, with a record of what it was trained for."""
        placed_model = copy_to_device(inputs, self.select_device(settings))
        network = super().train(placed_model, settings, config)
        if hub.STAGES[self.name].is_aligned:
            network.config = replace(network.config, trained_for=compute_fingerprints(inputs))
        network.history["settings"] = self.select_settings(settings)
        return network.requires_grad_(False).eval().cpu()
