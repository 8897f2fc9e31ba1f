"""Batches for flow matching: the standard target, and two with lower variance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from smallfm.data.dataset import Dataset
from smallfm.data.neighbours import estimate_blur
from smallfm.flow.closed_form import compute_mixture_velocity
from smallfm.flow.couplings import Coupling, IndependentCoupling
from smallfm.flow.paths import LINEAR_PATH

from ..randomness import draw_integers, draw_normal, draw_uniform

# The mixture and blurred targets are conditional means, and hold only under this coupling.
INDEPENDENT_COUPLING = IndependentCoupling()
DISTANCE_CHUNK_SIZE = 512


class Batch(NamedTuple):
    """x_t (n, d), t (n,), label (n,) and the target velocity (n, d)."""

    x: Tensor
    t: Tensor
    label: Tensor
    target: Tensor


@dataclass(frozen=True)
class MixtureBatchConfig:
    """A batch has `group_count` groups of `group_size` points, each with `centre_count` rows."""

    group_count: int = 16
    group_size: int = 16
    centre_count: int = 256
    batches_per_draw: int = 8
    time_skew: float = 3.0
    max_time: float = 0.999
    max_noise_std: float = 2.2
    # One point per group is uniform in a box of half-width `box_half_width` + `box_growth` (1 − t).
    box_half_width: float = 1.4
    box_growth: float = 3.0
    box_max_speed: float = 3.0  # plus the point's distance from the origin


@dataclass(frozen=True)
class BlurredBatchConfig:
    """`local_blur` falls to 0 at `large_row_count` rows, which are too many to memorize."""

    batch_size: int = 1024
    large_row_count: int = 20_000
    neighbour_count: int = 8
    local_blur: float = 0.6
    min_isotropic_blur: float = 0.01
    latent_blur: float = 0.4  # restores the variance that an autoencoder's reconstructions lose


def iterate_standard_batches(
    data: Dataset, dropout: float, generator: Generator, coupling: Coupling = INDEPENDENT_COUPLING
) -> Iterator[Batch]:
    """Full batches with the target x₁ − x₀. Labels are dropped at the rate `dropout`."""
    x1, labels = data.points.to(generator.device), data.labels.to(generator.device)
    while True:
        label = labels.where(draw_uniform(generator, len(labels)) >= dropout, len(data.classes))
        x0, t = coupling.sample_noise(x1, generator), draw_uniform(generator, len(x1), 1)
        target = LINEAR_PATH.compute_target_velocity(x0, x1)
        yield Batch(LINEAR_PATH.interpolate(x0, x1, t), t[:, 0], label, target)


def iterate_mixture_batches(
    data: Dataset,
    dropout: float,
    generator: Generator,
    config: MixtureBatchConfig = MixtureBatchConfig(),
) -> Iterator[Batch]:
    """Batches whose target has the same mean as x₁ − x₀, and far lower variance.

    Each group of points shares a label and a subset of that label's rows. A point's x₁ comes from
    the subset, and its target is the subset's exact velocity. Classes are drawn equally often,
    whatever their size, and t more often near 1, where the detail is.

    One point of each group is uniform over the view, and its target's norm is clipped. A control
    moves particles far from the data, where an untrained region would make them diverge.
    """
    device, size, centre_count = generator.device, config.group_size, config.centre_count
    group_count = config.group_count * config.batches_per_draw
    rows, offsets, counts = _group_rows_by_label(data, device)
    blurs = rows.new_tensor([estimate_blur(data, label) for label in data.all_labels])
    fractions = torch.linspace(0, 1, size, device=device)[:, None]
    noise_std = fractions**2 * (config.max_noise_std - 1) + 1
    while True:
        label = _draw_labels(data, group_count, dropout, generator)[:, None]
        jitter = draw_uniform(generator, group_count, 1, dtype=torch.float64)
        quantiles = (torch.arange(centre_count, device=device) + jitter) / centre_count
        centres = rows[offsets[label] + (quantiles * counts[label]).long()]
        blur = blurs[label][..., None]
        x1 = centres.take_along_dim(draw_integers(generator, centre_count, group_count, size, 1), 1)
        t = 1 - draw_uniform(generator, group_count, size, 1) ** config.time_skew
        t = t.clamp(max=config.max_time)
        x0 = noise_std * INDEPENDENT_COUPLING.sample_noise(x1, generator)
        x = LINEAR_PATH.interpolate(x0, x1 + blur * draw_normal(generator, *x1.shape), t)
        half_width = config.box_half_width + config.box_growth * (1 - t[:, 0])
        x[:, 0] = (2 * draw_uniform(generator, group_count, data.dim) - 1) * half_width
        target = compute_mixture_velocity(x, t, centres, blur)
        speed_ratio = (config.box_max_speed + x[:, 0].norm(dim=1)) / target[:, 0].norm(dim=1)
        target[:, 0] *= speed_ratio.clamp(max=1)[:, None]
        columns = (x, t[..., 0], label.expand(-1, size), target)
        chunks = (column.flatten(0, 1).chunk(config.batches_per_draw) for column in columns)
        yield from map(Batch, *chunks, strict=True)


def iterate_blurred_batches(
    data: Dataset,
    dropout: float,
    generator: Generator,
    config: BlurredBatchConfig = BlurredBatchConfig(),
) -> Iterator[Batch]:
    """Batches for high dimensions, where a subset's exact velocity only points at its nearest row.

    With few rows, x₁ is a row blurred along its neighbours, so that the flow learns their manifold
    and does not memorize them. An isotropic blur would leave the manifold in most directions.
    Vincent and Bengio, 2002, "Manifold Parzen Windows".
    """
    size, neighbour_count = config.batch_size, config.neighbour_count
    rows, offsets, counts = _group_rows_by_label(data, generator.device)
    blur = config.local_blur * max(1 - len(data.points) / config.large_row_count, 0) ** 0.5
    # An isotropic blur keeps the velocity finite along a constant column.
    isotropic_blur = config.min_isotropic_blur
    if data.space.has_images:
        isotropic_blur += config.latent_blur * (1 - blur / config.local_blur)
    if blur:
        groups = zip(offsets, rows.split(counts.tolist()), strict=True)
        neighbour_indices = torch.cat(
            [offset + _find_neighbours(group, neighbour_count) for offset, group in groups]
        )
    while True:
        label = _draw_labels(data, size, dropout, generator)
        quantiles = draw_uniform(generator, size, dtype=torch.float64)
        indices = offsets[label] + (quantiles * counts[label]).long()
        x1 = rows[indices]
        if blur:
            neighbours = rows[neighbour_indices[indices]]
            mean = neighbours.mean(dim=1)
            weights = draw_normal(generator, size, 1, neighbour_count) / neighbour_count**0.5
            perturbation = (weights @ (neighbours - mean[:, None]))[:, 0]
            # Shrinking towards the mean removes as much variance as the blur adds.
            x1 = mean.lerp(x1, (1 - blur**2) ** 0.5) + blur * perturbation
        t = draw_uniform(generator, size, 1)
        noise = INDEPENDENT_COUPLING.sample_noise(x1, generator)
        x, target = LINEAR_PATH.interpolate_blurred(noise, x1, t, isotropic_blur)
        yield Batch(x, t[:, 0], label, target)


def _group_rows_by_label(data: Dataset, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Each label's rows in turn, the null label's last, and each label's offset and row count."""
    groups = [data.select_points(label) for label in data.all_labels]
    counts = torch.tensor([len(group) for group in groups], device=device)
    return torch.cat(groups).to(device), counts.cumsum(0) - counts, counts


def _draw_labels(data: Dataset, count: int, dropout: float, generator: Generator) -> Tensor:
    """Uniform class indices (count,), replaced by the null label at the rate `dropout`."""
    null_label = len(data.classes)
    labels = draw_integers(generator, max(null_label, 1), count)
    return labels.where(draw_uniform(generator, count) >= dropout, null_label)


def _find_neighbours(rows: Tensor, count: int) -> Tensor:
    """Indices (n, count) of each row's nearest rows, itself included, repeated if n < count."""
    k = min(count, len(rows))
    chunks = rows.split(DISTANCE_CHUNK_SIZE)
    nearest = torch.cat([torch.cdist(c, rows).topk(k, largest=False).indices for c in chunks])
    return nearest[:, torch.arange(count, device=rows.device) % max(k, 1)]
