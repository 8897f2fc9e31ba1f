"""A reward that is a weighted sum of Gaussian bumps."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from smallfm.core.validation import validate_float, validate_int
from smallfm.data.dataset import Dataset
from smallfm.flow.noise import sample_sobol_normal
from smallfm.rewards.base import SerializableReward

MAX_BUMPS = 256
HALF_SATURATION = 0.28
EDGE_REWARD = 0.02
MIN_EXPONENT = -60  # below it, exp returns denormal numbers, which are very slow


@dataclass(frozen=True)
class Bumps(SerializableReward):
    """Each bump is d centre coordinates, d widths σ and a weight w, in model coordinates.

    r = z = Σ w · exp(−½ |(x − centre) / σ|²). The spiral's reward is `saturated`:
    r = e · z / (z + 0.28) + 0.02 (1 − e), where e = Π clamp(1 − x², 0, 1) over both axes.
    The field names are keys of config.json.
    """

    bumps: tuple[tuple[float, ...], ...]
    saturated: bool = False

    def __post_init__(self) -> None:
        validate_int("The number of bumps", len(self.bumps), 0, MAX_BUMPS)
        dim = self.dim
        coordinate_names = "xy" if dim == 2 else ["centre"] * dim
        for bump in self.bumps:
            validate_int("The length of a bump", len(bump), 2 * dim + 1, 2 * dim + 1)
            validate_float("A bump's weight", bump[-1], -1e12, 1e12)
            for name, centre, sigma in zip(coordinate_names, bump[:dim], bump[dim:-1], strict=True):
                validate_float(f"A bump's {name}", centre, -1e12, 1e12)
                validate_float(
                    "A bump's width, relative to the data's half-width,", sigma, 0.01, 1e3
                )

    @property
    def dim(self) -> int:
        return max(len(self.bumps[0]) // 2, 1) if self.bumps else 2

    def __call__(self, x: Tensor) -> Tensor:
        dim = x.shape[1]
        parameters = x.new_tensor(self.bumps).reshape(-1, 2 * dim + 1).T
        centres, sigmas, weights = parameters[:dim], parameters[dim:-1], parameters[-1]
        # One axis at a time, which avoids a tensor of shape (n, bump count, d).
        squares = (((x[:, k, None] - centres[k]) / sigmas[k]).square() for k in range(dim))
        z = (-sum(squares, next(squares)) / 2).clamp(min=MIN_EXPONENT).exp() @ weights
        if not self.saturated:
            return z
        axis_windows = (1 - x.square()).clamp(0, 1)
        window = axis_windows[:, 0] * axis_windows[:, 1]
        return window * z / (z + HALF_SATURATION) + EDGE_REWARD * (1 - window)

    def create_probe_points(self) -> Tensor:
        if self.dim == 2:
            return super().create_probe_points()
        centres = torch.tensor(self.bumps)[:, : self.dim]
        return torch.cat([centres, sample_sobol_normal(1_024, self.dim)])

    def get_content_hash(self) -> str | None:
        # A subclass may override `__call__`.
        return self.compute_fingerprint() if type(self) is Bumps else None

    def save(self, directory: Path) -> Bumps:
        return self

    @classmethod
    def load(cls, config: Bumps, directory: Path, data: Dataset) -> Bumps | None:
        return config if config.dim == data.dim or not config.bumps else None

    def _get_fingerprint_values(self) -> Tensor:
        return torch.tensor([self.saturated, *(value for bump in self.bumps for value in bump)])
