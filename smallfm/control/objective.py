"""The objective of the optimal control problem."""

from torch import Tensor


def compute_objective(reward: Tensor, energy: Tensor, lam: float | Tensor) -> Tensor:
    """J = r(x₁) − λ/2 ∫|u|² dt of each particle, (n,). The optimal control maximizes its mean."""
    return reward - lam / 2 * energy
