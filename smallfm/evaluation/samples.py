"""Score samples from any sampler against the tilted distribution p · exp(r/α) / Z."""

import html
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from smallfm.core.errors import SmallFMError, get_first_line
from smallfm.core.seeding import create_generator
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.core.validation import MAX_SEED, validate_int
from smallfm.data.dataset import Label
from smallfm.evaluation.tilted_reference import (
    REFERENCE_SIZE,
    TiltedReference,
    bootstrap_weights,
    compute_effective_size,
    get_tilted_reference,
    resolve_alpha,
    validate_rewards,
)
from smallfm.evaluation.wasserstein import SortedProjections, compute_distance, compute_diversity
from smallfm.model.model import ModelProvider
from smallfm.model.sampling import CHUNK_SIZE

REPLICATE_COUNT = 32
# The field of each metric, and the field of its value for exact samples.
EXACT_FIELDS = {"distance": "floor", "reward": "exact_reward", "diversity": "exact_diversity"}


@dataclass(frozen=True, repr=False)
class SampleScore:
    """Three metrics of a sample set, each beside its value for equally many exact samples.

    `distance` is the sliced Wasserstein-1 distance to the tilted distribution, and `floor` that of
    exact samples. `reward` is the mean reward, and `diversity` the mean pairwise distance.
    Lengths are in model coordinates. Each `_error` is the standard error of its metric, for one
    set of this size. `effective` is (Σw)² / Σw², the number of exact samples compared with.
    """

    title: str
    alpha: float
    count: int
    effective: float
    distance: float
    distance_error: float
    floor: float
    floor_error: float
    reward: float
    reward_error: float
    exact_reward: float
    exact_reward_error: float
    diversity: float
    diversity_error: float
    exact_diversity: float
    exact_diversity_error: float

    def __repr__(self) -> str:
        return (
            f"<SampleScore of {self.count:,} points: distance {self.distance:.3g}"
            f" ± {self.distance_error:.2g}, floor {self.floor:.3g}>"
        )

    def __str__(self) -> str:
        lines = (f"{name:<11}{value:<22}{exact}" for name, value, exact in self._format_rows())
        return "\n".join([self._format_caption(), *lines])

    def _repr_html_(self) -> str:
        template = "<tr><th>{}</th><td>{}</td><td>{}</td></tr>"
        rows = "".join(template.format(*row) for row in self._format_rows())
        return f"<table><caption>{html.escape(self._format_caption())}</caption>{rows}</table>"

    def _format_caption(self) -> str:
        size = f"{self.count:,} points"
        if round(self.effective) < self.count:
            size += f" ({self.effective:,.0f} effective)"
        return f"{size} against {self.title} tilted at α = {self.alpha:g}"

    def _format_rows(self) -> list[tuple[str, str, str]]:
        def format_cell(name: str) -> str:
            return f"{getattr(self, name):#.4g} ± {getattr(self, name + '_error'):#.2g}"

        rows = [(name, format_cell(name), format_cell(x)) for name, x in EXACT_FIELDS.items()]
        return [("", "these samples", "exact samples"), *rows]


@reset_torch_modes()
def evaluate_samples(
    pipe: ModelProvider,
    points: Any,
    label: Label = None,
    alpha: float | None = None,
    weights: Any = None,
    seed: int = 0,
) -> SampleScore:
    """Score points (n, d), in the data's units, against p · exp(r/α) / Z.

    p is the flow's distribution. `alpha` is by default a tenth of the reward's span. `weights`
    (n,) need not sum to 1. The reference depends on the problem alone, and `seed` affects only the
    floor and the standard errors.
    """
    model = pipe.model.sampled_model
    data, alpha = model.data, resolve_alpha(model, alpha)
    label, points = data.resolve_label(label), _validate_points(points, data.dim)
    count, weights = len(points), _validate_weights(weights, len(points))
    generator = create_generator(validate_int("seed", seed, 0, MAX_SEED))
    effective_size = compute_effective_size(weights)
    if count > REFERENCE_SIZE:  # The reference's own noise would hide what more points add.
        points = points[_sample_indices(weights, REFERENCE_SIZE, create_generator(0))]
        weights = torch.ones(REFERENCE_SIZE, dtype=torch.float64)
        effective_size = 1 / (1 / effective_size + 1 / REFERENCE_SIZE)
    x = data.units.to_model(points.to(data.units.dtype))
    rewards = torch.cat([model.reward(chunk) for chunk in x.split(CHUNK_SIZE)])
    rewards = validate_rewards(rewards, "these points")
    reference = get_tilted_reference(model, label, alpha)
    metrics = _estimate_metrics(
        data.units.to_model(points), rewards, weights, reference, round(effective_size), generator
    )
    return SampleScore(data.get_title(label), alpha, count, effective_size, **metrics)


def _estimate_metrics(
    points: Tensor,
    rewards: Tensor,
    weights: Tensor,
    reference: TiltedReference,
    exact_count: int,
    generator: Generator,
) -> dict[str, float]:
    """The metrics of `SampleScore` and their errors, by field name."""
    dim, projections = points.shape[1], SortedProjections(points)

    def compute_metrics(
        projections: SortedProjections, rewards: Tensor, weights: Tensor, target_quantiles: Tensor
    ) -> tuple[float, float, float]:
        quantiles = projections.compute_quantiles(weights)
        mean_reward = float(weights @ rewards / weights.sum())
        distance = compute_distance(quantiles, target_quantiles)
        return distance, mean_reward, compute_diversity(quantiles, dim)

    replicates, exact_replicates = [], []
    uniform = torch.ones(exact_count, dtype=torch.float64)
    # The reference's replicates are expensive, so there are fewer of them, and they are reused.
    for target_quantiles in islice(cycle(reference.replicate_quantiles), REPLICATE_COUNT):
        replicate_weights = bootstrap_weights(weights, generator)
        replicates.append(
            compute_metrics(projections, rewards, replicate_weights, target_quantiles)
        )
        # The true distribution differs from the reference by about as much as a replicate does.
        true_weights = bootstrap_weights(reference.weights, generator)
        indices = _sample_indices(true_weights, exact_count, generator)
        exact = SortedProjections(reference.points[indices])
        exact_replicates.append(
            compute_metrics(exact, reference.rewards[indices], uniform, reference.quantiles)
        )

    values = (
        *compute_metrics(projections, rewards, weights, reference.quantiles),
        float(np.mean(exact_replicates, axis=0)[0]),
        float(reference.weights @ reference.rewards),
        compute_diversity(reference.quantiles, dim) * (1 - 1 / exact_count),
    )
    errors = np.hstack([replicates, exact_replicates]).std(axis=0, ddof=1).tolist()
    names = [*EXACT_FIELDS, *EXACT_FIELDS.values()]
    error_names = [f"{name}_error" for name in names]
    return dict(zip([*names, *error_names], [*values, *errors], strict=True))


def _sample_indices(weights: Tensor, count: int, generator: Generator) -> Tensor:
    """Indices (count,), drawn with replacement and with probability ∝ `weights`."""
    cdf = weights.cumsum(dim=0)
    levels = torch.rand(count, generator=generator, dtype=cdf.dtype) * cdf[-1]
    return torch.searchsorted(cdf, levels).clamp(max=len(weights) - 1)


def _to_finite_tensor(name: str, values: Any) -> Tensor:
    """`values` in float64 on the CPU. `name` is the parameter's name, for the error."""
    if isinstance(values, Tensor) and not values.is_complex():
        values = values.detach().cpu().double().numpy()
    try:
        if np.iscomplexobj(values):
            raise TypeError("the values are complex")
        tensor = torch.from_numpy(np.array(values, dtype=float, order="C"))
    except (TypeError, ValueError, RuntimeError) as error:
        raise SmallFMError(
            f"{name} must be an array of real numbers: {get_first_line(error)}."
        ) from None
    if count := int((~tensor.isfinite()).sum()):
        raise SmallFMError(f"{name} must be finite, but NaN or infinity occurs {count:,} times.")
    return tensor


def _validate_points(points: Any, dim: int) -> Tensor:
    points = _to_finite_tensor("points", points)
    if points.ndim != 2 or points.shape[1] != dim or len(points) < 2:
        raise SmallFMError(
            f"points must have shape (n, {dim}), with n at least 2, not {tuple(points.shape)}."
        )
    return points


def _validate_weights(weights: Any, count: int) -> Tensor:
    """Weights (count,), scaled to a maximum of 1 so that their squares cannot overflow."""
    weights = _to_finite_tensor("weights", np.ones(count) if weights is None else weights)
    if weights.shape != (count,):
        raise SmallFMError(
            f"weights must have shape ({count},), one for each point, not {tuple(weights.shape)}."
        )
    if (weights < 0).any():
        raise SmallFMError(
            f"weights must not be negative, but their minimum is {weights.min():g}."
            " If they are log-weights, apply a softmax."
        )
    if not weights.any():
        raise SmallFMError("weights must not all be zero.")
    return weights / weights.max()
