"""The control that solves the HJB equation on demand."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from smallfm.control import hjb
from smallfm.control.adapters import UserFlow, call_user_function
from smallfm.control.base import Control
from smallfm.core.caching import LRUCache, compute_once_per_run, hash_tensors
from smallfm.core.errors import SmallFMError
from smallfm.core.tensors import apply_per_time
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.core.types import Flow, RewardFunction, Time
from smallfm.data.dataset import Units
from smallfm.flow.hashing import hash_flow
from smallfm.flow.lattice import create_nodes

CACHED_SOLUTIONS = 4  # one for each of the page's threads, which would otherwise evict each other's


class GridWind(Control):
    """The optimal control of a 2-D flow and reward. Each label and λ is solved on first use.

    Controls of one flow and grid can share `advections`: `hjb.compute_advection`, by label.
    """

    def __init__(
        self,
        flow: Flow,
        reward: RewardFunction,
        grid: hjb.Grid = hjb.COARSE_GRID,
        advections: Mapping[int | None, Sequence[Tensor]] | None = None,
    ) -> None:
        self._arguments = (flow, reward, grid)
        self._advections = advections or {}
        self._solutions = LRUCache(CACHED_SOLUTIONS)

    def __reduce__(self) -> tuple[type, tuple]:
        return GridWind, self._arguments  # the cache cannot be pickled

    def __call__(self, x: Tensor, t: Time, label: int | None, lam: float) -> Tensor:
        """u = −∇V/λ at x (n, 2) and t (a float or (n,)), as (n, 2)."""
        solution = self._get_solution(x, label, lam)
        return apply_per_time(lambda x, t: solution.compute_control(x[None], t)[0], x, t)

    @property
    def has_value(self) -> bool:
        """The solver computes V at every λ."""
        return True

    def compute_value(self, x: Tensor, t: Time, label: int | None, lam: float) -> Tensor:
        """The solver's cost-to-go V at x (n, 2), as (n,)."""
        solution = self._get_solution(x, label, lam)
        return apply_per_time(lambda x, t: solution.compute_value(x[None], t)[0], x, t)

    def _get_solution(self, x: Tensor, label: int | None, lam: float) -> hjb.Solution:
        validate_grid_dimension(x.shape[1])
        return compute_once_per_run((self, label, lam), lambda: self._solve(label, lam))

    @reset_torch_modes()
    def _solve(self, label: int | None, lam: float) -> hjb.Solution:
        """A function that has no hash is keyed by every value of it that the solver reads."""
        flow, reward, grid = self._arguments
        advection = self._advections.get(label, ())
        flow_hash = "precomputed" if advection else hash_flow(flow)
        if flow_hash is None:
            advection = hjb.compute_advection(UserFlow(flow, Units()), label, grid)
            flow_hash = hash_tensors(*advection)
        nodes = create_nodes(grid.nodes, grid.final_half_width)
        rewards = call_user_function("reward", reward, nodes)
        return self._solutions.get_or_compute(
            f"{flow_hash} {hash_tensors(rewards)}",
            (label, lam),
            lambda: hjb.solve_hjb(flow, lambda _: rewards, label, (lam,), grid, advection),
        )


def validate_grid_dimension(dim: int) -> None:
    if dim != 2:
        raise SmallFMError(f"GridWind needs 2-D points, and these are {dim}-D.")
