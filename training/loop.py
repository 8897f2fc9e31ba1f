"""The training loop and its learning-rate schedule."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from smallfm.core.cancellation import raise_if_cancelled
from smallfm.core.errors import SmallFMError
lazy from smallfm.core.progress import track

MAX_RECORDED_LOSSES = 100


def create_adam(parameters: Iterable[Tensor]) -> Optimizer:
    return torch.optim.Adam(parameters, betas=(0.9, 0.99), fused=True)


@dataclass(frozen=True)
class Schedule:
    """Linear warmup to `learning_rate`, then linear decay to `final_learning_rate`."""

    steps: int
    learning_rate: float
    final_learning_rate: float = 0.0
    warmup_fraction: float = 0.05
    optimizer: Callable[[Iterable[Tensor]], Optimizer] = create_adam

    def compute_learning_rate(self, step: int) -> float:
        progress = (step + 0.5) / self.steps
        if progress < self.warmup_fraction:
            return self.learning_rate * progress / self.warmup_fraction
        total_decay = self.learning_rate - self.final_learning_rate
        return self.final_learning_rate + total_decay * (1 - progress) / (1 - self.warmup_fraction)

    def scale_steps(self, step_multiplier: float) -> Schedule:
        """The same schedule over `step_multiplier` times as many steps, and at least one."""
        return replace(self, steps=max(1, round(self.steps * step_multiplier)))


def fit_module(
    name: str, module: nn.Module, compute_loss: Callable[[], Tensor], schedule: Schedule
) -> list[float]:
    """Minimize the loss over the module's parameters, and return the downsampled loss curve.

    `name` labels the progress bar and any error.
    """
    losses = iterate_training_steps(name, module, compute_loss, schedule)
    return downsample_losses([next(losses) for _ in track(range(schedule.steps), name)])


def iterate_training_steps(
    name: str, module: nn.Module, compute_loss: Callable[[], Tensor], schedule: Schedule
) -> Iterator[float]:
    """Take one optimizer step per iteration, and yield its loss. Shows no progress bar."""
    optimizer = schedule.optimizer(module.parameters())
    optimizer.zero_grad()
    for step in range(schedule.steps):
        raise_if_cancelled()
        with torch.enable_grad():
            loss = compute_loss()
        if not math.isfinite(loss_value := loss.item()):
            raise SmallFMError(
                f"Training diverged: the loss of the {name} is {loss_value} at step {step + 1}."
                " Nothing from this stage was saved."
            )
        optimizer.param_groups[0]["lr"] = schedule.compute_learning_rate(step)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield loss_value


def downsample_losses(losses: list[float]) -> list[float]:
    """The means of at most `MAX_RECORDED_LOSSES` equal intervals, to four significant digits."""
    intervals = torch.tensor(losses).tensor_split(min(MAX_RECORDED_LOSSES, len(losses)))
    return [float(f"{interval.mean():.4g}") for interval in intervals]
