"""An uncontrolled flow's own samples, and what is estimated from them."""

from typing import Any

import torch
from torch import Tensor

from smallfm.control.tilt import BANK_SIZE, SoftControl, check_dimension
from smallfm.core.caching import LRUCache
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.core.types import Field
from smallfm.core.validation import validate_float
from smallfm.flow.couplings import has_independent_coupling
from smallfm.flow.hashing import hash_flow
from smallfm.flow.noise import sample_sobol_normal
from smallfm.model.integration import create_uncontrolled_dynamics
from smallfm.model.model import Model
from smallfm.model.steering import Steering

_SAMPLES = LRUCache(64)
_COUPLING_RESULTS = LRUCache(64)


@reset_torch_modes()
def sample_bank(model: Model, steering: Steering) -> tuple[Tensor, Tensor]:
    """Samples (BANK_SIZE, d) of the flow that `steering` selects, and their rewards."""

    def integrate_flow() -> Tensor:
        x0 = model.noise_scale * sample_sobol_normal(BANK_SIZE, model.data.dim)
        return create_uncontrolled_dynamics(model, steering).integrate(x0).path[-1].clone()

    samples = _SAMPLES.get_or_compute(*_get_cache_key(model, steering), integrate_flow)
    return samples, model.reward(samples)


@reset_torch_modes()
def is_marginal_velocity(model: Model, steering: Steering, samples: Tensor | None = None) -> bool:
    """Whether the flow has independent coupling. `samples` is its bank, if that is at hand."""

    def test_coupling() -> bool:
        bank = sample_bank(model, steering)[0] if samples is None else samples
        return has_independent_coupling(_normalize_flow(model, steering), bank / model.noise_scale)

    return _COUPLING_RESULTS.get_or_compute(*_get_cache_key(model, steering), test_coupling)


def create_soft_control(model: Model, steering: Steering) -> SoftControl:
    """The weighted bank for `steering.alpha`, in coordinates in which the noise is N(0, I)."""
    alpha = validate_float("alpha", steering.alpha, 1e-12, 1e12)
    check_dimension(model.data.dim)
    samples, rewards = sample_bank(model, steering)
    return SoftControl.from_samples(samples / model.noise_scale, rewards, alpha)


def create_soft_field(model: Model, steering: Steering) -> Field:
    """The control of soft steering, in model coordinates."""
    soft_control, scale = create_soft_control(model, steering), model.noise_scale
    is_marginal = is_marginal_velocity(model, steering, scale * soft_control.bank)
    control = soft_control.select_control(_normalize_flow(model, steering), is_marginal)
    return lambda x, t: scale * control(x / scale, t)


def _normalize_flow(model: Model, steering: Steering) -> Field:
    flow, scale = create_uncontrolled_dynamics(model, steering).flow, model.noise_scale
    return lambda x, t: flow(scale * x, t).to(x) / scale


def _get_cache_key(model: Model, steering: Steering) -> tuple[str | None, tuple[Any, ...]]:
    label = model.data.resolve_label(steering.label)
    settings = label, steering.guidance, model.noise_scale, torch.get_default_dtype()
    return hash_flow(model.get_flow(steering.stage)), settings
