"""The encoder, the critics and the loss, which are needed only to train a decoder."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from smallfm.networks.decoder import Decoder, DecoderConfig

from ..randomness import draw_normal


@dataclass(frozen=True)
class AutoencoderLossConfig:
    """Below `large_image_count` images, the latent noise grows and the critics' weights shrink."""

    latent_noise_std: float = 0.12
    cross_entropy_weight: float = 0.5
    feature_weight: float = 0.2
    class_weight: float = 0.05
    patch_critic_weight: float = 0.04
    feature_critic_weight: float = 0.12
    large_image_count: int = 10_000
    image_count_exponent: float = 0.2


class Encoder(nn.Module):
    """The decoder's layers in reverse, and a linear classifier on the latent."""

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        stride, (rows, columns) = 2 ** len(config.maps), config.coarsest_size
        pad_y, pad_x = stride * rows - config.height, stride * columns - config.width
        self.padding = (pad_x // 2, pad_x - pad_x // 2, pad_y // 2, pad_y - pad_y // 2)
        self.stem = nn.Conv2d(4 * config.channels, config.maps[-1], 3, padding=1)
        self.downsampling_layers = nn.ModuleList(
            nn.Conv2d(fine, coarse, 4, 2, 1) for fine, coarse in pairwise(reversed(config.maps))
        )
        self.dense = nn.Linear(config.maps[0] * math.prod(config.coarsest_size), config.hidden)
        self.latent_layer = nn.Linear(config.hidden, config.dim)
        self.classifier = nn.Linear(config.dim, max(config.classes, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        """The deeper layers' features, (n, k) each, of images (n, channels, h, w) in [0, 1]."""
        patches = F.pixel_unshuffle(F.pad(_normalize_pixels(images), self.padding), 2)
        hidden = self.stem(patches.contiguous(memory_format=torch.channels_last)).relu()
        feature_maps = [hidden := layer(hidden).relu() for layer in self.downsampling_layers]
        features = [maps.permute(0, 2, 3, 1).flatten(1) for maps in feature_maps]
        return [*features, F.silu(self.dense(features[-1]))]


class Autoencoder(nn.Module):
    """An encoder, a decoder and two critics, for a dataset of `image_count` images."""

    def __init__(
        self, decoder_config: DecoderConfig, config: AutoencoderLossConfig, image_count: int
    ) -> None:
        super().__init__()
        self.config = config
        size_factor = min(image_count / config.large_image_count, 1) ** config.image_count_exponent
        self.noise_std = config.latent_noise_std / size_factor
        # A critic memorizes a small dataset, and then rewards only high-frequency artifacts.
        self.critic_weight = size_factor**2
        self.encoder, self.decoder = Encoder(decoder_config), Decoder(decoder_config)
        self.patch_critic = nn.Sequential(
            nn.Conv2d(decoder_config.channels, 32, 5, 3, 2),
            nn.LeakyReLU(0.2),
            nn.Conv2d(32, 32, 3, 2, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(32, 1, 1),
        )
        self.feature_critic = nn.Sequential(
            nn.Linear(decoder_config.hidden, 64), nn.LeakyReLU(0.2), nn.Linear(64, 1)
        )

    def compute_loss(self, images: Tensor, labels: Tensor, generator: Generator) -> Tensor:
        """The reconstruction loss of images (n, channels, h, w) with labels (n,)."""
        config, features = self.config, self.encoder(images)
        # Noise on latents of a fixed scale makes the decoder smooth between them.
        latents = standardize_latents(self.encoder.latent_layer(features[-1]).float())
        latents = latents + self.noise_std * draw_normal(generator, *latents.shape)
        logits = self.decoder.compute_logits(latents).float()
        outputs = logits.sigmoid()
        # Cross-entropy still has a gradient where the sigmoid saturates.
        pixel_loss = F.l1_loss(outputs, images)
        cross_entropy = F.binary_cross_entropy_with_logits(logits, images)
        pixel_loss = pixel_loss + config.cross_entropy_weight * cross_entropy
        # A perceptual loss. Johnson et al., 2016: https://arxiv.org/abs/1603.08155
        pairs = zip(features, _call_frozen(self.encoder, outputs), strict=True)
        normalized = [_normalize_features(real.detach(), output) for real, output in pairs]
        feature_losses = [F.l1_loss(output, real) for real, output in normalized]
        # Classes that are separated in latent space are easier for the flow to learn.
        class_loss = F.cross_entropy(self.encoder.classifier(latents), labels)
        # One critic penalizes blur (Isola et al., 2017: https://arxiv.org/abs/1611.07004), and the
        # other a loss of diversity (Sauer et al., 2021: https://arxiv.org/abs/2111.01007).
        patches = (_normalize_pixels(batch[: len(batch) // 2]) for batch in (images, outputs))
        deepest_features = (batch / 2 for batch in normalized[-1])
        patch_weight = self.critic_weight * config.patch_critic_weight
        feature_weight = self.critic_weight * config.feature_critic_weight
        return (
            pixel_loss
            + config.feature_weight * torch.stack(feature_losses).mean()
            + config.class_weight * class_loss
            + _compute_adversarial_loss(self.patch_critic, patch_weight, *patches)
            + _compute_adversarial_loss(self.feature_critic, feature_weight, *deepest_features)
        )


def standardize_latents(latents: Tensor) -> Tensor:
    """Mean 0 and mean square 1. All axes share one scale, so informative ones can vary more."""
    centred = latents - latents.mean(dim=0)
    return centred * (centred.square().mean() + 1e-12).rsqrt()


def _compute_adversarial_loss(
    critic: nn.Module, weight: float, real: Tensor, generated: Tensor
) -> Tensor:
    """The gradients of the critic's loss, and of `weight` times the generator's.

    The value is 0, since adversarial losses do not measure progress and would distort the curve.
    """
    real_scores, generated_scores = critic(torch.cat([real, generated.detach()])).float().chunk(2)
    generator_loss = F.softplus(-_call_frozen(critic, generated).float()).mean()
    critic_loss = F.softplus(-real_scores).mean() + F.softplus(generated_scores).mean()
    total = critic_loss + weight * generator_loss
    return total - total.detach()


def _normalize_pixels(images: Tensor) -> Tensor:
    """Map [0, 1] to [−2, 2]."""
    return 4 * images - 2


def _normalize_features(real: Tensor, generated: Tensor) -> tuple[Tensor, Tensor]:
    """Divide both by the mean magnitude of `real`."""
    scale = real.abs().mean() + 1e-6
    return real / scale, generated / scale


def _call_frozen(module: nn.Module, inputs: Tensor) -> Any:
    """The module's output, with a gradient for `inputs` and none for its weights."""
    weights = {name: weight.detach() for name, weight in module.named_parameters()}
    return functional_call(module, weights, inputs)
