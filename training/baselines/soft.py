"""Soft steering: add the control (1 − t)/t · ∇log β, computed from a bank of the flow's samples.

Control as inference (Levine, 2018): https://arxiv.org/abs/1805.00909
"""

from dataclasses import dataclass

from torch import Generator

from smallfm.control.tilt import BANK_SIZE, SoftControl
from smallfm.core.registry import register_method
from smallfm.core.types import Field
from smallfm.flow.noise import sample_sobol_normal
from smallfm.flow.ode import integrate_in_chunks

from .base import TuningBaseline


@dataclass(frozen=True, kw_only=True)
class SoftSteeringConfig:
    """`strength` multiplies r/α."""

    strength: float = 1.0
    bank_size: int = BANK_SIZE


@register_method("soft")
class SoftSteering(TuningBaseline[SoftSteeringConfig]):
    """Its velocity targets p · exp(strength · r/α) / Z."""

    config_type = SoftSteeringConfig

    def tune_velocity(self, generator: Generator) -> Field:
        """The bank's noise is a fixed Sobol sequence, so `generator` is unused."""
        x0 = sample_sobol_normal(self.config.bank_size, self.problem.dim)
        bank, temperature = integrate_in_chunks(self.flow, x0), self.alpha / self.config.strength
        soft_control = SoftControl.from_samples(bank, self.compute_reward(bank), temperature)
        control = soft_control.select_control(self.flow, self.has_independent_coupling)
        return lambda x, t: self.flow(x, t) + control(x, t)
