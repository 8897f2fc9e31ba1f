"""The probability path: the interpolant, and conversions between its parameterizations.

Lipman et al., 2022: https://arxiv.org/abs/2210.02747
"""

from typing import Any

from torch import Tensor


class LinearPath:
    """x_t = (1 − t) x₀ + t x₁, with x₀ ~ N(0, I). A tensor t must broadcast against x."""

    def interpolate(self, x0: Tensor, x1: Tensor, t: Tensor | float) -> Tensor:
        return x0.lerp(x1, t)

    def interpolate_blurred(
        self, noise: Tensor, mean: Tensor, t: Tensor, blur: float
    ) -> tuple[Tensor, Tensor]:
        """x_t and E[x₁ − x₀ | x_t, mean] for x₁ ~ N(mean, blur² I), from one standard `noise`."""
        variance = self.compute_variance(t, blur)
        offset = variance.sqrt() * noise
        return t * mean + offset, mean + (t * blur**2 - (1 - t)) / variance * offset

    def compute_target_velocity(self, x0: Tensor, x1: Tensor) -> Tensor:
        """dx_t/dt of one pair, on which flow matching regresses."""
        return x1 - x0

    def predict_x1(self, x: Tensor, v: Tensor, t: Tensor | float) -> Tensor:
        """The denoiser, E[x₁ | x_t = x]."""
        return x + (1 - t) * v

    def predict_noise(self, x: Tensor, v: Tensor, t: Tensor | float) -> Tensor:
        """E[x₀ | x_t = x]."""
        return x - t * v

    def predict_score(self, x: Tensor, v: Tensor, t: Tensor | float) -> Tensor:
        """∇log p_t(x). It holds only under independent coupling."""
        return self.predict_noise(x, v, t) / (t - 1)

    def compute_variance(self, t: Any, blur: Tensor | float) -> Any:
        """The variance of x_t on each axis, when x₁ ~ N(μ, blur² I)."""
        return (1 - t) ** 2 + (t * blur) ** 2

    def compute_velocity(self, x: Tensor, mean: Tensor, t: Any, blur: Tensor | float) -> Tensor:
        """The marginal velocity when x₁ ~ N(μ, blur² I), given `mean` = E[μ | x_t = x]."""
        return mean + (t * blur**2 - (1 - t)) * (x - t * mean) / self.compute_variance(t, blur)


LINEAR_PATH = LinearPath()
