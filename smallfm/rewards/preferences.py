"""A reward learned from pairwise preferences: Bradley–Terry, with a Gaussian-process prior.

P(a is preferred to b) = sigmoid(f(a) − f(b)). A neural network ranks pairs as well, but
extrapolates high reward away from the data, which the control then exploits.
"""

import math
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from smallfm import hub
from smallfm.core.errors import SmallFMError
from smallfm.core.files import write_atomically
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.core.validation import validate_int
from smallfm.data.arrays import validate_finite_points
from smallfm.data.neighbours import sample_farthest_points
from smallfm.data.units import Units, fit_rounded_units
from smallfm.rewards.default import snap_to_cell_centres
from smallfm.rewards.table import TableReward, tabulate_reward

MAX_COMPARISONS = 100_000
INDUCING_POINT_COUNT = 250
LENGTH_SCALES = (0.06, 0.09, 0.13, 0.2, 0.3, 0.5)
AMPLITUDES = (1.0, 2.0, 4.0)
MIN_DECAY_LENGTH = 0.15  # of the reward, with the distance from the nearest inducing point
NEWTON_STEPS = 8
MAX_EVIDENCE_PAIRS = 2_000


@dataclass(frozen=True)
class FittedReward:
    """A tabulated reward, with the `units` that map the data's coordinates to the table's."""

    table: TableReward
    units: Units

    def __call__(self, points: Any) -> Tensor:
        """The reward (n,), from 0 to 1, at points (n, 2) in the data's units."""
        return self.table(self.units.to_model(self.units.validate_points(points)))

    def save(self, path: str | Path) -> None:
        """Write a .safetensors file for the option `--reward`."""
        path = Path(path).expanduser()
        if path.is_file() and "frame" not in hub.read_tensors(path):
            raise SmallFMError(f"{path} exists and is not a fitted reward. Choose another name.")
        frame = torch.tensor([self.units.centre, self.units.scale], dtype=torch.float64)
        with write_atomically(path) as temporary_path:
            hub.write_tensors(temporary_path, {"values": self.table.values, "frame": frame})

    @classmethod
    def load(cls, path: Path) -> FittedReward:
        """Read a file that `save` wrote."""
        tensors = hub.read_tensors(path)
        if "frame" not in tensors or tensors["frame"].shape != (2, 2):
            raise SmallFMError(f"{path.name} is not a reward made by `smallfm-train reward`.")
        centre, scale = map(tuple, tensors["frame"].tolist())
        return cls(TableReward.from_tensors(tensors, path.name), Units(centre, scale))


@reset_torch_modes()
def fit_preferences(winners: Any, losers: Any) -> FittedReward:
    """Fit a reward in [0, 1] to comparisons: `winners[i]` (n, 2) was preferred to `losers[i]`."""
    winners, losers = validate_finite_points(winners), validate_finite_points(losers)
    if winners.shape != losers.shape or winners.shape[1] != 2:
        raise SmallFMError(
            f"winners and losers must both have shape (n, 2), not {tuple(winners.shape)} and"
            f" {tuple(losers.shape)}."
        )
    units = fit_rounded_units(torch.cat([winners, losers]))
    return FittedReward(fit_bradley_terry(units.to_model(winners), units.to_model(losers)), units)


def fit_bradley_terry(
    winners: Tensor, losers: Tensor, length_scales: tuple[float, ...] = LENGTH_SCALES
) -> TableReward:
    """Fit in model coordinates. The kernel's length scale and amplitude maximize the evidence."""
    validate_int("The number of comparisons", len(winners), 1, MAX_COMPARISONS)
    winners, losers = (x.to(torch.get_default_dtype()) for x in (winners, losers))
    samples = torch.cat([winners, losers])
    # Quantized, because the table peaks at the inducing points and may be published.
    cells = snap_to_cell_centres(samples)
    inducing_points = cells[sample_farthest_points(cells, INDUCING_POINT_COUNT)]

    def compute_features(x: Tensor, length_scale: float) -> Tensor:
        return _compute_rbf_kernel(torch.cdist(x, inducing_points), length_scale)

    # Whitening gives f the prior N(0, kernel), however densely the inducing points lie.
    whitening = {
        scale: _compute_inverse_root(compute_features(inducing_points, scale))
        for scale in length_scales
    }

    def fit_weights(scale: float, amplitude: float, stride: int = 1) -> tuple[float, Tensor]:
        """The log evidence and the kernel weights, from every `stride`-th comparison."""
        transform = amplitude * whitening[scale]
        preferred, other = (compute_features(x[::stride], scale) for x in (winners, losers))
        log_evidence, weights = _fit_laplace_approximation((preferred - other) @ transform)
        return log_evidence, transform @ weights

    stride = math.ceil(len(winners) / MAX_EVIDENCE_PAIRS)
    length_scale, amplitude = max(
        product(length_scales, AMPLITUDES),
        key=lambda prior: fit_weights(prior[0], prior[1], stride)[0],
    )
    _, weights = fit_weights(length_scale, amplitude)
    sample_scores = compute_features(samples, length_scale) @ weights
    low, high = sample_scores.quantile(torch.tensor([0.01, 0.99]))

    def compute_reward(x: Tensor) -> Tensor:
        distances = torch.cdist(x, inducing_points)
        scores = _compute_rbf_kernel(distances, length_scale) @ weights
        decay = _compute_rbf_kernel(distances.amin(dim=1), max(MIN_DECAY_LENGTH, length_scale / 2))
        return ((scores - low) / (high - low).clamp(min=1e-6)).clamp(0, 1) * decay

    return tabulate_reward(lambda x: torch.cat([compute_reward(chunk) for chunk in x.split(2048)]))


def _compute_rbf_kernel(distances: Tensor, length_scale: float) -> Tensor:
    return (distances.square() / (-2 * length_scale**2)).clamp(min=-30).exp()


def _compute_inverse_root(gram: Tensor) -> Tensor:
    """gram^(−1/2), restricted to the well-conditioned eigenvectors."""
    eigenvalues, eigenvectors = torch.linalg.eigh(gram)
    is_significant = eigenvalues > 1e-4 * eigenvalues[-1]
    return eigenvectors[:, is_significant] / eigenvalues[is_significant].sqrt()


def _fit_laplace_approximation(features: Tensor) -> tuple[float, Tensor]:
    """The log evidence and MAP weights of a logistic model with prior N(0, I) and all targets 1."""
    weights = features.new_zeros(features.shape[1])
    for _ in range(NEWTON_STEPS):
        residuals = torch.sigmoid(-features @ weights)
        hessian = (features.T * (residuals * (1 - residuals))) @ features + torch.eye(len(weights))
        cholesky = torch.linalg.cholesky(hessian)
        gradient = residuals @ features - weights
        weights = weights + torch.cholesky_solve(gradient[:, None], cholesky)[:, 0]
    log_joint = F.logsigmoid(features @ weights).sum() - weights.square().sum() / 2
    return float(log_joint - cholesky.diagonal().log().sum()), weights
