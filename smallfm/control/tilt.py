"""Soft steering: the control that turns a flow's distribution p into p · exp(r/α) / Z.

It needs no training. Control as inference (Levine, 2018): https://arxiv.org/abs/1805.00909
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from smallfm.core.errors import SmallFMError
from smallfm.core.tensors import to_column
from smallfm.core.types import Field, Time
from smallfm.flow.closed_form import compute_posterior_mean
from smallfm.flow.paths import LINEAR_PATH

BANK_SIZE = 2_000
BLUR = 0.01
MIN_EFFECTIVE_SAMPLES = 20
# In more dimensions the nearest sample soon takes the whole posterior, and the control vanishes.
MAX_DIM = 3


@dataclass(frozen=True, eq=False)
class SoftControl:
    """A bank of a flow's own samples (m, d), with weights (m,) ∝ exp(r/α), the largest being 1."""

    bank: Tensor
    weights: Tensor

    @classmethod
    def from_samples(cls, bank: Tensor, rewards: Tensor, alpha: float) -> SoftControl:
        """Weight the bank. Raises if `alpha` leaves too small an effective sample size."""
        check_dimension(bank.shape[1])
        if not rewards.isfinite().all():
            raise SmallFMError("The reward is NaN or infinite at some of the flow's own samples.")
        if (usable_alpha := find_usable_alpha(rewards, alpha)) > alpha:
            raise SmallFMError(
                f"alpha = {alpha:g} is too small here: the effective sample size is below"
                f" {MIN_EFFECTIVE_SAMPLES} of {len(bank):,}. Use {usable_alpha:g} or more."
            )
        return cls(bank, _compute_weights(rewards, alpha))

    def __call__(self, x: Tensor, t: Time) -> Tensor:
        """(1 − t)/t · ∇log β, (n, d): the bank's weighted velocity less its unweighted one."""
        time = to_column(t, x)
        unweighted, weighted, beta = self._compute_means(x, time)
        gain = (1 - time) / LINEAR_PATH.compute_variance(time, BLUR)
        return gain * (weighted / beta - unweighted)

    def compute_velocity(self, x: Tensor, t: Time) -> Tensor:
        """The marginal velocity to the weighted bank, (n, d). It assumes nothing of the flow."""
        time = to_column(t, x)
        _, weighted, beta = self._compute_means(x, time)
        return LINEAR_PATH.compute_velocity(x, weighted / beta, time, BLUR)

    def select_control(self, flow: Field, has_independent_coupling: bool) -> Field:
        """∇log β is right only under independent coupling. Any other flow is replaced."""
        if has_independent_coupling:
            return self
        return lambda x, t: self.compute_velocity(x, t) - flow(x, t)

    def compute_forward_message(self, x: Tensor, t: float) -> Tensor:
        """p_t(x), the density of the uncontrolled particles, (n,)."""
        variance = float(LINEAR_PATH.compute_variance(to_column(t, x), BLUR))
        distances = (torch.cdist(chunk, t * self.bank.to(x)) for chunk in x.split(256))
        kernels = [
            (d.square() / (-2 * variance)).clamp(min=-60).exp().mean(dim=1) for d in distances
        ]
        return torch.cat(kernels) / (2 * math.pi * variance) ** (x.shape[1] / 2)

    def compute_backward_message(self, x: Tensor, t: Time) -> Tensor:
        """β(x, t) = E[exp(r(x₁)/α) | x_t = x], up to a constant factor, (n,)."""
        return self._compute_means(x, to_column(t, x))[-1][:, 0]

    def _compute_means(self, x: Tensor, t: Tensor) -> tuple[Tensor, ...]:
        """The posterior means of x₁, of weight · x₁ and of the weight."""
        bank, weights = self.bank.to(x), self.weights.to(x)[:, None]
        values = torch.cat([bank, weights * bank, weights], dim=1)
        return compute_posterior_mean(x, t, bank, BLUR, values).split(x.shape[1], dim=1)


def check_dimension(dim: int) -> None:
    if dim > MAX_DIM:
        raise SmallFMError(
            f"Soft steering supports at most {MAX_DIM} dimensions, and this model has {dim}: a bank"
            " of samples is too sparse there. Weight plain samples by exp(reward / alpha) instead."
        )


def find_usable_alpha(rewards: Tensor, alpha: float) -> float:
    """`alpha`, raised if necessary until the effective sample size is large enough."""
    weights = _compute_weights(rewards, alpha)
    while weights.sum() ** 2 < MIN_EFFECTIVE_SAMPLES * weights.square().sum():
        alpha = float(f"{1.1 * alpha:.2g}")
        weights = _compute_weights(rewards, alpha)
    return alpha


def _compute_weights(rewards: Tensor, alpha: float) -> Tensor:
    return ((rewards - rewards.max()) / alpha).clamp(min=-40).exp()
