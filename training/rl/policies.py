"""The discrete and the continuous policy, and their serialization."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor, nn

from smallfm import hub
from smallfm.core.files import get_readable_directory
from smallfm.core.validation import validate_choice
from smallfm.networks.base import load_module
from smallfm.networks.perceptron import Width

POLICY_CONFIG = "policy.json"
LOG_STD_RANGE = (-10, 2)


class Ensemble(nn.Module):
    """ReLU networks with two hidden layers, evaluated with one batched product per layer."""

    def __init__(self, member_count: int, input_size: int, width: int, output_size: int) -> None:
        super().__init__()

        def create_layer(fan_in: int, fan_out: int) -> Iterator[nn.Parameter]:
            bound = fan_in**-0.5
            for row_count in (fan_in, 1):
                yield nn.Parameter(
                    torch.empty(member_count, row_count, fan_out).uniform_(-bound, bound)
                )

        self.w0, self.b0 = create_layer(input_size, width)
        self.w1, self.b1 = create_layer(width, width)
        self.w2, self.b2 = create_layer(width, output_size)

    @property
    def weights(self) -> list[Tensor]:
        """Equal to `parameters()`, whose module traversal would cost a tenth of a training step."""
        return [self.w0, self.b0, self.w1, self.b1, self.w2, self.b2]

    def forward(self, x: Tensor, frozen: bool = False) -> Tensor:
        """Map x (n, inputs) to (members, n, outputs). If `frozen`, only x receives a gradient."""
        w0, b0, w1, b1, w2, b2 = map(Tensor.detach, self.weights) if frozen else self.weights
        hidden = torch.baddbmm(b0, x.expand(w0.shape[0], -1, -1), w0).relu_()
        return torch.baddbmm(b2, torch.baddbmm(b1, hidden, w1).relu_(), w2)

    @torch.no_grad()
    def update_towards(self, online: Ensemble, rate: float) -> None:
        """Move this target network towards `online` by Polyak averaging."""
        for target_weight, online_weight in zip(self.weights, online.weights, strict=True):
            target_weight.lerp_(online_weight, rate)


@dataclass(frozen=True)
class PolicyConfig:
    """`low` and `high` bound a continuous action. For discrete actions `low` holds the first."""

    algorithm: str
    observations: Width
    actions: Width
    width: Width
    alpha: float
    low: tuple[float, ...]
    high: tuple[float, ...]


class SoftQPolicy(nn.Module):
    """π = softmax(Q/α) over discrete actions. At α = 0 it is greedy."""

    def __init__(self, config: PolicyConfig) -> None:
        super().__init__()
        self.config = config
        self.q = Ensemble(1, config.observations, config.width, config.actions)

    def compute_value(self, q: Tensor) -> Tensor:
        """Map Q (n, A) to V = α log mean exp(Q/α), (n,), as in the tabular backup."""
        alpha = self.config.alpha
        return alpha * ((q / alpha).logsumexp(dim=1) - math.log(q.shape[1])) if alpha else q.amax(1)

    @torch.no_grad()
    def act(
        self, observation: Any, deterministic: bool = False, generator: Generator | None = None
    ) -> int:
        """Return an action for one flattened observation."""
        q = self.q(to_batch(observation))[0, 0]
        if not deterministic:
            gumbel_noise = -torch.empty_like(q).exponential_(generator=generator).log()
            q = q + self.config.alpha * gumbel_noise
        return int(q.argmax()) + int(self.config.low[0])


class SquashedPolicy(nn.Module):
    """a = tanh(z), where z ~ N(mean, std²), rescaled to the action bounds."""

    def __init__(self, config: PolicyConfig) -> None:
        super().__init__()
        self.config = config
        self.net = Ensemble(1, config.observations, config.width, 2 * config.actions)

    def predict_gaussian(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and the log standard deviation of z, (n, A) each."""
        mean, log_std = self.net(observations).squeeze(0).chunk(2, dim=1)
        return mean, log_std.clamp(*LOG_STD_RANGE)

    @torch.no_grad()
    def act(
        self, observation: Any, deterministic: bool = False, generator: Generator | None = None
    ) -> np.ndarray:
        """Return a flat action for one flattened observation, or one per row of a batch."""
        z, log_std = self.predict_gaussian(to_batch(observation))
        if not deterministic:
            z = z + log_std.exp() * torch.randn_like(z, generator=generator)
        return self.rescale_actions(z.tanh() if np.ndim(observation) == 2 else z[0].tanh())

    def rescale_actions(self, actions: Tensor) -> np.ndarray:
        """Map actions (..., A) from [−1, 1] to the environment's bounds."""
        low, high = np.array(self.config.low), np.array(self.config.high)
        return (low + (actions.numpy() + 1) / 2 * (high - low)).astype(np.float32)


Policy = SoftQPolicy | SquashedPolicy
POLICY_TYPES: dict[str, type[Policy]] = {"soft-q": SoftQPolicy, "sac": SquashedPolicy}


def compute_squashed_log_density(z: Tensor, noise: Tensor, log_std: Tensor) -> Tensor:
    """Return log π(tanh z) on [−1, 1]^A, shape (...), for z = mean + std · noise, (..., A)."""
    gaussian_term = torch.addcmul(log_std, noise, noise, value=0.5)
    # −log(1 − tanh² z) = 2 log(eᶻ + e⁻ᶻ) − log 4, which is stable for large |z|.
    unnormalized = gaussian_term.sub(torch.logaddexp(z, -z), alpha=2).sum(dim=-1)
    return -z.shape[-1] * math.log(4 * math.sqrt(2 * math.pi)) - unnormalized


def write_policy(policy: Policy, directory: Path) -> None:
    hub.write_config(directory / POLICY_CONFIG, policy.config)
    hub.write_tensors(directory / hub.WEIGHTS, policy.state_dict())


def load_policy(folder: str | Path) -> Policy:
    """Load the policy that `smallfm-train soft-q` or `smallfm-train sac` saved."""
    directory = get_readable_directory(Path(folder).expanduser())
    config = hub.read_config(directory / POLICY_CONFIG, PolicyConfig)
    validate_choice(f"algorithm in {directory / POLICY_CONFIG}", config.algorithm, POLICY_TYPES)
    return load_module(directory / hub.WEIGHTS, lambda: POLICY_TYPES[config.algorithm](config))


def to_batch(observation: Any) -> Tensor:
    return torch.from_numpy(np.array(observation, dtype=np.float32, ndmin=2))
