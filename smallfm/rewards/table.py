"""A 2-D reward that is tabulated on a grid and interpolated bilinearly."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from smallfm import hub
from smallfm.core.errors import SmallFMError
from smallfm.core.types import RewardFunction
from smallfm.data.dataset import Dataset
from smallfm.data.units import Units
from smallfm.flow.lattice import create_nodes, interpolate_bilinear
from smallfm.rewards.base import TABLE_HALF_WIDTH, TABLE_NODE_COUNT, SerializableReward

MAX_INTERPOLATION_ERROR = 0.03  # relative to the reward's range
PEAK_FRACTION = 0.2  # the top fraction of the range, where controlled samples concentrate


@dataclass(frozen=True, eq=False)
class TableReward(SerializableReward):
    """`values` (N, N), indexed [y, x], holds the reward at the nodes of [−1.3, 1.3]²."""

    values: Tensor

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], file_name: str) -> TableReward:
        """The table among a file's tensors. `file_name` is for error messages."""
        values = tensors.get("values", torch.empty(0))
        if values.dim() != 2 or not 2 <= len(values) == values.shape[1]:
            raise SmallFMError(
                f"{file_name} is not a reward: it has no square table called 'values'."
            )
        return cls(values.float())

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(torch.promote_types(x.dtype, torch.float32))
        rewards = interpolate_bilinear(self.values.to(x)[None, None], TABLE_HALF_WIDTH, x[None])
        return rewards[0, 0].masked_fill(x.isnan().any(dim=1), math.nan)

    def get_content_hash(self) -> str | None:
        # A subclass may override `__call__`.
        return self.compute_fingerprint() if type(self) is TableReward else None

    def save(self, directory: Path) -> None:
        hub.write_tensors(directory / hub.REWARD, {"values": self.values})

    @classmethod
    def load(cls, config: None, directory: Path, data: Dataset) -> TableReward | None:
        if not data.space.supports_grid:
            return None
        return cls.from_tensors(hub.read_tensors(directory / hub.REWARD), hub.REWARD)

    def _get_fingerprint_values(self) -> Tensor:
        return self.values


def tabulate_reward(reward: RewardFunction) -> TableReward:
    """Evaluate `reward`, a function of model coordinates, at the table's nodes."""
    nodes = create_nodes(TABLE_NODE_COUNT, TABLE_HALF_WIDTH)
    values = torch.as_tensor(reward(nodes)).detach().float()
    if values.shape not in ((len(nodes),), (len(nodes), 1)):
        raise SmallFMError(
            f"A reward must map points (n, 2) to values (n,), not to {tuple(values.shape)}."
        )
    _check_finite(values)
    return TableReward(values.reshape(TABLE_NODE_COUNT, TABLE_NODE_COUNT).clone())


def tabulate_with_error_check(
    reward: RewardFunction, units: Units, data: Dataset | None = None
) -> TableReward:
    """Tabulate `reward`, and raise if the interpolation error exceeds MAX_INTERPOLATION_ERROR."""
    table = tabulate_reward(reward)
    error = _measure_interpolation_error(reward, table, data)
    if error > MAX_INTERPOLATION_ERROR:
        width, height = (2 * TABLE_HALF_WIDTH / (TABLE_NODE_COUNT - 1) * s for s in units.scale)
        raise SmallFMError(
            f"A 2-D reward is saved as a table with cells of {width:.4g} × {height:.4g} in the"
            f" data's units, and this reward varies too quickly for it: the table is off by"
            f" {error:.0%} of the reward's range, and the limit is {MAX_INTERPOLATION_ERROR:.0%}."
            " Widen the reward's features, or transform a skewed column, for example by its"
            " logarithm."
        )
    return table


def _measure_interpolation_error(
    reward: RewardFunction, table: TableReward, data: Dataset | None
) -> float:
    """The largest mean relative error: over the reward's peaks, and over each class of `data`."""
    rows = data.subsample(2_000) if data else Dataset(torch.empty(0, 2), torch.empty(0), ())
    cell_count = TABLE_NODE_COUNT - 1
    x = torch.cat([rows.points, create_nodes(cell_count, TABLE_HALF_WIDTH * (1 - 1 / cell_count))])
    exact, interpolated = reward(x).detach().flatten().float(), table(x).float()
    _check_finite(exact)
    low, high = exact.aminmax()
    errors = (exact - interpolated).abs() / (high - low).clamp(min=1e-3 * high.abs() + 1e-30)
    groups = [errors[: len(rows.points)][rows.labels == label] for label in rows.labels.unique()]
    groups.append(errors[exact.maximum(interpolated) >= high - PEAK_FRACTION * (high - low)])
    return max(float(group.mean()) for group in groups)


def _check_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise SmallFMError("The reward is NaN or infinite in part of the view. It must be finite.")
