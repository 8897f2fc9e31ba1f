"""The input encoding of a point and a time."""

import torch
from torch import Tensor, nn

from smallfm.core.tensors import to_float_or_column
from smallfm.core.types import Time
from smallfm.networks.casting import cast_like


class FourierFeatures(nn.Module):
    """Concatenates x, random Fourier features of x with frequencies ω, and sinusoids of t.

    Tancik et al., 2020: https://arxiv.org/abs/2006.10739

    At time t, noise of standard deviation 1 − t removes the data's high frequencies. So each
    feature of x is damped by 1 / (1 + (fade · |ω| (1 − t))²), which tends to 1 as t → 1.
    """

    omega: Tensor

    def __init__(
        self, dim: int, count: int, scale: float, time_frequency_count: int, fade: float
    ) -> None:
        super().__init__()
        self.fade = fade
        self.time_frequencies = [2.0**octave for octave in range(time_frequency_count)]
        self.size = dim + 2 * count + 2 * time_frequency_count
        self.register_buffer("omega", torch.empty(dim, count).normal_(0, scale))

    def forward(self, x: Tensor, t: Time, extras: Tensor | None = None) -> Tensor:
        """Map x (n, d), t (a float or (n,)) and extras (n or 1, k) to (n, size + k)."""
        omega, t = cast_like(self.omega, x), to_float_or_column(t, x)
        phase, time_phase = x @ omega, t * x.new_tensor(self.time_frequencies)
        damping = (1 + (omega * omega).sum(dim=0) * (self.fade * (1 - t)) ** 2).reciprocal()
        parts = [x, damping * phase.sin(), damping * phase.cos()]
        parts += [time_phase.sin(), time_phase.cos()]
        if extras is not None:
            parts.append(extras)
        return torch.cat([part.expand(x.shape[0], -1) for part in parts], dim=1)
