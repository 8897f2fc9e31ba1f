"""The tilted distribution p · exp(r/α) / Z, represented by importance-weighted samples of p."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor

from smallfm.core.caching import LRUCache, hash_tensors
from smallfm.core.errors import SmallFMError
from smallfm.core.seeding import create_generator
from smallfm.core.validation import validate_float
from smallfm.evaluation.wasserstein import SortedProjections
from smallfm.flow.hashing import hash_flow
from smallfm.model.model import Model
from smallfm.model.sampling import CHUNK_SIZE, sample_model

REFERENCE_SIZE = 32_768
REFERENCE_SEED = 3_141_592_653  # unlikely to be the seed of the samples that are scored
MIN_EFFECTIVE_SIZE = 100
REPLICATE_COUNT = 8
DEFAULT_ALPHA_PER_SPAN = 0.1
_SAMPLE_CACHE = LRUCache(16)
_REFERENCE_CACHE = LRUCache(16)


class TiltedReference(NamedTuple):
    """Uncontrolled samples in model coordinates, with weights ∝ exp(r/α) that sum to 1.

    `replicate_quantiles` are the `quantiles` of bootstrap replicates.
    """

    points: Tensor
    rewards: Tensor
    weights: Tensor
    quantiles: Tensor
    replicate_quantiles: list[Tensor]


def resolve_alpha(model: Model, alpha: float | None) -> float:
    """α as a positive float. None is a tenth of the reward's span."""
    if alpha is None:
        return DEFAULT_ALPHA_PER_SPAN * model.reward.span
    return validate_float("alpha", alpha, 1e-12, 1e12)


def get_tilted_reference(model: Model, label: int | None, alpha: float) -> TiltedReference:
    """The reference of one label. Its samples are cached if the flow has a content hash."""
    units = model.data.units

    def sample_flow() -> Tensor:
        run = sample_model(model, REFERENCE_SIZE, label, None, REFERENCE_SEED, path=False)
        return units.to_model(run.points)

    settings = label, REFERENCE_SIZE, units, model.noise_scale, torch.get_default_dtype()
    points = _SAMPLE_CACHE.get_or_compute(hash_flow(model.flow), settings, sample_flow)
    rewards = torch.cat([model.reward(chunk) for chunk in points.split(CHUNK_SIZE)])
    rewards = validate_rewards(rewards, "the flow's own samples")
    return _REFERENCE_CACHE.get_or_compute(
        hash_tensors(points, rewards), alpha, lambda: _create_reference(points, rewards, alpha)
    )


def validate_rewards(rewards: Tensor, description: str) -> Tensor:
    """`rewards` in float64 on the CPU, if finite. `description` names the points in the error."""
    if count := int((~rewards.isfinite()).sum()):
        raise SmallFMError(f"The reward is NaN or infinite at {count:,} of {description}.")
    return rewards.cpu().double()


def compute_effective_size(weights: Tensor) -> float:
    """Kish's effective sample size, (Σw)² / Σw²."""
    return float(weights.sum() ** 2 / weights.square().sum())


def bootstrap_weights(weights: Tensor, generator: Generator) -> Tensor:
    """A replicate by the Bayesian bootstrap, which unlike resampling is never all zero."""
    return weights * torch.empty_like(weights).exponential_(generator=generator)


def _create_reference(points: Tensor, rewards: Tensor, alpha: float) -> TiltedReference:
    min_alpha = alpha
    while compute_effective_size(weights := (rewards / min_alpha).softmax(0)) < MIN_EFFECTIVE_SIZE:
        min_alpha = float(f"{1.1 * min_alpha:.2g}")
    if min_alpha > alpha:
        raise SmallFMError(
            f"alpha = {alpha:g} is too small to score: the effective sample size of the"
            f" {len(points):,} reference samples would be below {MIN_EFFECTIVE_SIZE}."
            f" Use {min_alpha:g} or more."
        )
    projections, generator = SortedProjections(points), create_generator(REFERENCE_SEED)
    replicates = [
        projections.compute_quantiles(bootstrap_weights(weights, generator))
        for _ in range(REPLICATE_COUNT)
    ]
    quantiles = projections.compute_quantiles(weights)
    return TiltedReference(points, rewards, weights, quantiles, replicates)
