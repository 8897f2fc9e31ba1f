"""Muon: Nesterov momentum with orthogonalized updates for matrices, and Adam for vectors.

Jordan et al., 2024: https://kellerjordan.github.io/posts/muon/
Updates are scaled to Adam's size, so that one learning rate serves both.
Liu et al., 2025: https://arxiv.org/abs/2502.16982
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from .loop import create_adam
from .precision import use_mixed_precision

MOMENTUM = 0.9
UPDATE_RMS = 0.2  # of a typical Adam update at learning rate 1
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_ITERATIONS = 4
FLUSH_THRESHOLD = 1e-7


class Muon(torch.optim.Optimizer):
    """Flattens a convolution kernel to a matrix, where `torch.optim.Muon` rejects it."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__(parameters, {"lr": 0.0})
        weights = self.param_groups[0]["params"]
        self.momenta = {weight: torch.zeros_like(weight) for weight in weights if weight.dim() > 1}
        self.vector_optimizer = create_adam(weight for weight in weights if weight.dim() <= 1)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        learning_rate = self.param_groups[0]["lr"]
        self.vector_optimizer.param_groups[0]["lr"] = learning_rate
        self.vector_optimizer.step()
        for weight, momentum in self.momenta.items():
            if (gradient := weight.grad) is not None:
                update = gradient.lerp(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM).flatten(1)
                step_size = learning_rate * UPDATE_RMS * max(update.shape) ** 0.5
                weight.sub_(_orthogonalize_matrix(update).reshape(weight.shape), alpha=step_size)


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1 by Newton–Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T
    # A dead unit's momentum decays into denormals, which some CPUs multiply far more slowly.
    x = (matrix / (matrix.norm() + 1e-20)).hardshrink(FLUSH_THRESHOLD)
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    with use_mixed_precision():
        for _ in range(NEWTON_SCHULZ_ITERATIONS):
            gram = x @ x.T
            x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
