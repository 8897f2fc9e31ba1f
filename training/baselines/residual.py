"""Fine-tuning by a small network that is added to the flow, which works for any callable flow."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Generator, Tensor, nn

from smallfm.core.seeding import use_generator
from smallfm.core.tensors import to_float_or_column
from smallfm.core.types import Field, Time
from smallfm.networks.perceptron import Architecture, Perceptron

from ..loop import Schedule, fit_module
from .base import TuningBaseline


@dataclass(frozen=True, kw_only=True)
class ResidualConfig:
    """`strength` multiplies r/α. A batch of trajectories is split into `updates_per_batch`."""

    schedule: Schedule
    strength: float = 1.0
    updates_per_batch: int = 8
    # With fewer Fourier features, Adjoint Matching's accuracy depends on the drawn frequencies.
    architecture: Architecture = Architecture(
        widths=(64, 64, 64), fourier_count=64, fourier_scale=12.0, fade=0.5
    )


class ResidualVelocity(nn.Module):
    """v′ − v, initialized to zero."""

    def __init__(self, architecture: Architecture, dim: int) -> None:
        super().__init__()
        self.perceptron = Perceptron(architecture, dim, dim)
        for parameter in self.perceptron.layers[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor, t: Time) -> Tensor:
        """x (n, d) and t, a float or (n,), give (n, d). Like the optimum, it is zero at t = 1."""
        return (1 - to_float_or_column(t, x)) ** 0.5 * self.perceptron(x, t)


class ResidualBaseline[Config: ResidualConfig](TuningBaseline[Config]):
    """A baseline that fits a `ResidualVelocity`, with one optimizer step for each loss."""

    title: ClassVar[str]

    @abstractmethod
    def iterate_losses(
        self, residual: ResidualVelocity, generator: Generator
    ) -> Iterator[Tensor]: ...

    def tune_velocity(self, generator: Generator) -> Field:
        """The fine-tuned velocity v′ = v + residual."""
        # The initializers, and a user's stochastic reward, can draw only from the global generator.
        with use_generator(generator):
            residual = ResidualVelocity(self.config.architecture, self.problem.dim)
            losses = self.iterate_losses(residual, torch.default_generator)
            fit_module(self.title, residual, lambda: next(losses), self.config.schedule)
        residual.requires_grad_(False)
        return lambda x, t: self.flow(x, t) + residual(x, t)
