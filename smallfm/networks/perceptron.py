"""The multilayer perceptron of the flow and value networks."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from smallfm.core.types import Time
from smallfm.networks.casting import cast_like
from smallfm.networks.features import FourierFeatures

Width = Annotated[int, Field(ge=1, le=2**14)]


@dataclass(frozen=True)
class Architecture:
    """The hyperparameters of a `Perceptron`. An alias is the field's key in config.json.

    `fourier_scale` is the standard deviation of the Fourier frequencies, and `fade` their damping
    at small t. The label's embedding, of size `embedding`, enters the first `labelled_layers`.
    """

    widths: Annotated[tuple[Width, ...], Field(min_length=1, max_length=32)] = (128, 128, 128)
    activation: Literal["silu", "gelu"] = "silu"
    fourier_count: Annotated[int, Field(ge=0, le=2**14, alias="waves")] = 32
    fourier_scale: Annotated[float, Field(alias="wave_scale")] = 8.0
    time_frequency_count: Annotated[int, Field(ge=1, le=16, alias="time_waves")] = 4
    fade: Annotated[float, Field(ge=0, le=100)] = 1.0
    embedding: Width = 16
    labelled_layers: Width = 3


class Perceptron(nn.Module):
    """A function of x, t, `extra_count` further inputs and, if `label_count` > 0, a label.

    The label's embedding shifts the hidden biases through a zero-initialized projection, so a
    conditional copy of an unconditional perceptron equals it exactly until it is trained.
    """

    def __init__(
        self,
        shape: Architecture,
        dim: int,
        output_count: int,
        label_count: int = 0,
        extra_count: int = 0,
    ) -> None:
        super().__init__()
        self.activation: Callable[[Tensor], Tensor] = getattr(F, shape.activation)
        self.features = FourierFeatures(
            dim, shape.fourier_count, shape.fourier_scale, shape.time_frequency_count, shape.fade
        )
        sizes = (self.features.size + extra_count, *shape.widths, output_count)
        self.layers: Any = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.shift_sizes = shape.widths[: shape.labelled_layers]
        if label_count:
            self.embedding = nn.Parameter(torch.empty(label_count, shape.embedding).uniform_(-2, 2))
            self.shift = nn.Parameter(torch.zeros(sum(self.shift_sizes), shape.embedding))

    @torch.no_grad()
    def copy_hidden_layers(self, source: Perceptron) -> None:
        """Copy all but the output layer of `source`, with zero weights for the extra inputs.

        If any other shape differs, copy nothing.
        """
        state, source_state = self.state_dict(), source.state_dict()
        input_key, output_prefix = "layers.0.weight", f"layers.{len(self.layers) - 1}."
        extra_count = state[input_key].shape[1] - source.features.size
        source_state[input_key] = F.pad(source_state[input_key], (0, extra_count))
        hidden_state = {
            key: value for key, value in source_state.items() if not key.startswith(output_prefix)
        }
        if all(key in state and state[key].shape == x.shape for key, x in hidden_state.items()):
            self.load_state_dict(state | hidden_state)

    def forward(
        self, x: Tensor, t: Time, label: int | Tensor | None = None, extras: Tensor | None = None
    ) -> Tensor:
        """Map x (n, d), t and label (scalars or (n,)) and extras (n or 1, k) to (n, outputs)."""
        hidden = self.features(x, t, extras)
        shifts: list[Tensor] = []
        if label is not None:
            embedding, projection = cast_like(self.embedding, x), cast_like(self.shift, x)
            embedded = F.embedding(torch.as_tensor(label, device=x.device), embedding)
            shifts += F.linear(embedded, projection).split_with_sizes(self.shift_sizes, -1)
        for depth, layer in enumerate(self.layers):
            weight, bias = cast_like(layer.weight, x), cast_like(layer.bias, x)
            if depth < len(shifts):
                bias = bias + shifts[depth]
            hidden = torch.addmm(bias, self.activation(hidden) if depth else hidden, weight.T)
        return hidden
