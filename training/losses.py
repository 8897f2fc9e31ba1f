"""Loss functions that several trainers share."""

from torch import Tensor


def compute_charbonnier_loss(errors: Tensor, epsilon: float = 0.005) -> Tensor:
    """mean √(|e|² + ε²) of errors (n, k). Like L1 it fits a median, which keeps jumps sharp."""
    return (errors.square().sum(dim=1) + epsilon**2).sqrt().mean()


def compute_hjb_loss(derivatives: Tensor, velocity: Tensor) -> Tensor:
    """The mean squared residual of the HJB equation at λ = 1, from (∇V, ∂V/∂t), (n, d + 1)."""
    gradient, time_derivative = derivatives[:, :-1], derivatives[:, -1]
    return (time_derivative + (gradient * (velocity - gradient / 2)).sum(dim=1)).square().mean()
