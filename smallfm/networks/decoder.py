"""The convolutional decoder from latents to images."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from smallfm.networks.base import Network, NetworkConfig
from smallfm.networks.casting import cast_like
from smallfm.networks.perceptron import Width

ImageSide = Annotated[int, Field(ge=1, le=64)]


@dataclass(frozen=True)
class DecoderConfig(NetworkConfig):
    """`dim` is the latent size, and `maps` the number of feature maps at each resolution."""

    channels: Literal[1, 3] = 1
    height: ImageSide = 28
    width: ImageSide = 28
    hidden: Width = 192
    maps: Annotated[tuple[Width, ...], Field(min_length=1, max_length=6)] = (64, 32, 16)

    @property
    def coarsest_size(self) -> tuple[int, int]:
        """The height and width of the first feature maps. Each later layer doubles them."""
        upscale_factor = 2 ** len(self.maps)
        return math.ceil(self.height / upscale_factor), math.ceil(self.width / upscale_factor)


class Decoder(Network):
    """Two `dense` layers, transposed convolutions (`doublings`) and an output layer (`paint`).

    The last upsampling is a pixel shuffle, so no convolution runs at full resolution.
    Shi et al., 2016: https://arxiv.org/abs/1609.05158
    """

    config: DecoderConfig
    config_type = DecoderConfig
    default_stage = "decoder"

    def __init__(self, config: DecoderConfig = DecoderConfig()) -> None:
        super().__init__(config)
        sizes = (config.dim, config.hidden, config.maps[0] * math.prod(config.coarsest_size))
        self.dense: Any = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.doublings: Any = nn.ModuleList(
            nn.ConvTranspose2d(coarse, fine, 4) for coarse, fine in pairwise(config.maps)
        )
        self.paint: Any = nn.Conv2d(config.maps[-1], 4 * config.channels, 3)

    def forward(self, z: Tensor) -> Tensor:
        """Map latents (n, dim) to images (n, channels, height, width) in [0, 1]."""
        return self.compute_logits(z).sigmoid()

    def compute_logits(self, z: Tensor) -> Tensor:
        """Return the images before the sigmoid."""

        def get_weights(layer: Any) -> tuple[Tensor, Tensor]:
            return cast_like(layer.weight, z), cast_like(layer.bias, z)

        config, hidden = self.config, z
        for layer in self.dense:
            hidden = F.silu(F.linear(hidden, *get_weights(layer)))
        # The permutation gives a channels-last memory layout, in which CPU convolutions are faster.
        hidden = hidden.unflatten(1, (*config.coarsest_size, config.maps[0])).permute(0, 3, 1, 2)
        for layer in self.doublings:
            hidden = F.silu(F.conv_transpose2d(hidden, *get_weights(layer), stride=2, padding=1))
        logits = F.pixel_shuffle(F.conv2d(hidden, *get_weights(self.paint), padding=1), 2)
        top, left = (logits.shape[2] - config.height) // 2, (logits.shape[3] - config.width) // 2
        return logits[..., top : top + config.height, left : left + config.width].contiguous()
