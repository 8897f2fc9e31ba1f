"""Samples of N(0, I) that leave torch's global generator unchanged."""

import torch
from torch import Tensor

from smallfm.core.seeding import create_generator


def sample_normal(n: int, dim: int, seed: int) -> Tensor:
    """(n, dim) on the CPU. The values are the same under any default dtype."""
    generator = create_generator(seed)
    values = torch.randn(n, dim, generator=generator, dtype=torch.float32, device="cpu")
    return values.to(torch.get_default_dtype())


def sample_sobol_normal(n: int, dim: int) -> Tensor:
    """A fixed low-discrepancy sample, (n, dim)."""
    uniform = torch.quasirandom.SobolEngine(dim, scramble=True, seed=0).draw(n)
    return torch.special.ndtri(uniform.clamp(1e-6, 1 - 1e-6))
