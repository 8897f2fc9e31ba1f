"""The alignment problem, which every method takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor

from smallfm.core.types import Field
from smallfm.flow.noise import sample_normal
from smallfm.rewards.base import Reward


@dataclass(frozen=True, eq=False)
class AlignmentProblem:
    """A frozen flow (x, t, label), a reward and their scale of λ, in model coordinates.

    The flow transports N(0, noise_scale² I) to the data. `lam_scale` is the λ at which the optimal
    control moves samples by about their own spread.
    """

    flow: Callable[..., Tensor]
    reward: Reward
    dim: int
    class_count: int = 0
    lam_scale: float = 1.0
    noise_scale: float = 1.0

    @property
    def labels(self) -> list[int | None]:
        """Each class's index, then the null label."""
        return [*range(self.class_count), None]

    def bind_flow(self, label: int | Tensor | None) -> Field:
        return lambda x, t: self.flow(x, t, label)

    def sample_noise(self, n: int, seed: int) -> Tensor:
        return self.noise_scale * sample_normal(n, self.dim, seed)

    def normalize_noise(self) -> AlignmentProblem:
        """The same problem in coordinates in which the noise is N(0, I)."""
        scale = self.noise_scale
        return replace(
            self,
            flow=lambda x, t, label: self.flow(scale * x, t, label).to(x) / scale,
            reward=AffineReward(self.reward, input_scale=scale),
            noise_scale=1.0,
        )

    def normalize_reward(self) -> AlignmentProblem:
        """The same problem with a reward that starts at 0, and whose `lam_scale` is 1."""
        reward = AffineReward(self.reward, offset=self.reward.bounds[0], scale=self.lam_scale)
        return replace(self, reward=reward, lam_scale=1.0)


@dataclass(frozen=True, eq=False)
class AffineReward(Reward):
    """(source(input_scale · x) − offset) / scale."""

    source: Reward
    input_scale: float = 1.0
    offset: float = 0.0
    scale: float = 1.0

    def __call__(self, x: Tensor) -> Tensor:
        return (self.source(self.input_scale * x).to(x) - self.offset) / self.scale

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = ((bound - self.offset) / self.scale for bound in self.source.bounds)
        return low, high
