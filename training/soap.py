"""SOAP: Adam in the eigenbasis of each weight matrix's gradient covariances.

Vyas et al., 2024: https://arxiv.org/abs/2409.11321

At the discontinuities of a control it halves the error that Adam reaches in the same time. On the
noisy targets of flow matching it gains nothing.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

BETA1 = 0.9
BETA2 = 0.99
COVARIANCE_UPDATE_INTERVAL = 2
BASIS_UPDATE_INTERVAL = 40
EARLY_BASIS_UPDATES = (4, 8, 16)


class SOAP(torch.optim.Optimizer):
    """Preconditions matrices, and applies plain Adam to other parameters."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__(parameters, {"lr": 0.0})
        self.parameter_states = [_ParameterState(each) for each in self.param_groups[0]["params"]]
        self.step_count = 0

    def step(self, closure: Any = None) -> Any:
        self.step_count += 1
        count = self.step_count
        bias_correction = (1 - BETA2**count) ** 0.5 / (1 - BETA1**count)
        step_size = self.param_groups[0]["lr"] * bias_correction
        for state in self.parameter_states:
            if (gradient := state.parameter.grad) is None:
                continue
            state.parameter.data.sub_(state.compute_update(gradient), alpha=step_size)
            if state.bases and count % COVARIANCE_UPDATE_INTERVAL == 0:
                state.update_covariances(gradient)
            if state.bases and (count % BASIS_UPDATE_INTERVAL == 0 or count in EARLY_BASIS_UPDATES):
                state.update_bases()


class _ParameterState:
    """One parameter's Adam moments and, for a matrix, its row and column eigenbases."""

    def __init__(self, parameter: Tensor) -> None:
        self.parameter = parameter
        self.first_moment = torch.zeros_like(parameter)
        self.second_moment = torch.zeros_like(parameter)
        sizes = parameter.shape if parameter.dim() == 2 else ()
        self.bases = [torch.eye(n, dtype=parameter.dtype, device=parameter.device) for n in sizes]
        self.covariances = [torch.zeros_like(basis) for basis in self.bases]

    def compute_update(self, gradient: Tensor) -> Tensor:
        """Advance both moments, and return Adam's update in the parameter's coordinates."""
        rotated = self._rotate_to_basis(gradient)
        self.first_moment.lerp_(rotated, 1 - BETA1)
        self.second_moment.mul_(BETA2).addcmul_(rotated, rotated, value=1 - BETA2)
        return self._rotate_from_basis(self.first_moment / self.second_moment.add(1e-20).sqrt_())

    def update_covariances(self, gradient: Tensor) -> None:
        weight = COVARIANCE_UPDATE_INTERVAL * (1 - BETA2)
        self.covariances[0].lerp_(gradient @ gradient.T, weight)
        self.covariances[1].lerp_(gradient.T @ gradient, weight)

    def update_bases(self) -> None:
        """One step of subspace iteration, sorted by decreasing eigenvalue."""
        first_moment = self._rotate_from_basis(self.first_moment)
        for axis, (basis, covariance) in enumerate(zip(self.bases, self.covariances, strict=True)):
            product = covariance @ basis
            order = (basis * product).sum(dim=0).argsort(descending=True)
            self.bases[axis] = torch.linalg.qr(product[:, order]).Q
            self.second_moment = self.second_moment.index_select(axis, order)
        self.first_moment = self._rotate_to_basis(first_moment)

    def _rotate_to_basis(self, matrix: Tensor) -> Tensor:
        return self.bases[0].T @ matrix @ self.bases[1] if self.bases else matrix

    def _rotate_from_basis(self, matrix: Tensor) -> Tensor:
        return self.bases[0] @ matrix @ self.bases[1].T if self.bases else matrix
