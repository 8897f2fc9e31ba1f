"""The autoencoder stage, which turns images into the latents that the flows model.

Rombach et al., 2022: https://arxiv.org/abs/2112.10752
"""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from smallfm.data.dataset import Dataset
from smallfm.data.images import ImageDataset
from smallfm.data.units import create_identity_units
from smallfm.networks.decoder import DecoderConfig

from ..loop import Schedule, fit_module
from ..muon import Muon
from ..precision import use_mixed_precision
from ..randomness import create_module, draw_integers
from ..settings import Settings
from .autoencoder_modules import Autoencoder, AutoencoderLossConfig, standardize_latents
from .stage import Stage

ENCODING_CHUNK_SIZE = 256


@dataclass(frozen=True)
class AutoencoderConfig:
    """Images with a side above `max_small_side` get `large_image_maps`, and half the batch."""

    step_multiplier: float = 1.0
    schedule: Schedule = Schedule(3_600, 1e-2, optimizer=Muon)
    batch_size: int = 64
    loss: AutoencoderLossConfig = AutoencoderLossConfig()
    max_small_side: int = 32
    small_image_maps: tuple[int, ...] = (64, 32, 16)
    large_image_maps: tuple[int, ...] = (64, 48, 32, 16)
    # Few images cannot fill many dimensions, so the latent size is linear in log₂ of their count.
    dims_per_doubling: float = 2.3
    dim_offset: float = -4.5
    max_dim: int = 32


class AutoencoderStage(Stage[ImageDataset, AutoencoderConfig, Dataset]):
    """A dataset of the images' latents, with mean 0 and mean square 1, and their frozen decoder."""

    name = "autoencoder"
    quick_step_multiplier = 0.2

    def create_config(self, settings: Settings) -> AutoencoderConfig:
        return AutoencoderConfig(self.select_step_multiplier(settings))

    def derive_seed(self, seed: int) -> int:
        """The run's own seed, with which the bundled decoder was trained."""
        return seed

    def fit(self, images: ImageDataset, config: AutoencoderConfig, generator: Generator) -> Dataset:
        pixels, labels = images.pixels.to(generator.device), images.labels.to(generator.device)
        image_count, channels, height, width = pixels.shape
        is_small = max(height, width) <= config.max_small_side
        batch_size = config.batch_size if is_small else config.batch_size // 2
        dim = round(config.dims_per_doubling * math.log2(image_count) + config.dim_offset)
        decoder_config = DecoderConfig(
            dim=min(dim, config.max_dim),
            classes=len(images.classes),
            channels=1 if channels == 1 else 3,
            height=height,
            width=width,
            maps=config.small_image_maps if is_small else config.large_image_maps,
        )
        autoencoder = create_module(
            lambda: Autoencoder(decoder_config, config.loss, image_count), generator
        )

        def compute_loss() -> Tensor:
            rows = draw_integers(generator, image_count, batch_size)
            with use_mixed_precision():
                return autoencoder.compute_loss(pixels[rows] / 255, labels[rows], generator)

        encoder, decoder = autoencoder.encoder, autoencoder.decoder
        schedule = config.schedule.scale_steps(config.step_multiplier)
        decoder.history = {"loss": fit_module(self.name, autoencoder, compute_loss, schedule)}
        with torch.no_grad():
            chunks = pixels.split(ENCODING_CHUNK_SIZE)
            latents = torch.cat([encoder.latent_layer(encoder(c / 255)[-1]) for c in chunks])
        return Dataset(
            standardize_latents(latents).cpu(),
            images.labels,
            images.classes,
            create_identity_units(decoder_config.dim),
            images.name,
            decoder=decoder.requires_grad_(False).eval().cpu(),
        )
