"""A user's control, with random numbers that follow from the run's seed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import RLock

import numpy as np
import torch
from torch import Tensor

from smallfm.core.cancellation import use_checkpoint
from smallfm.core.seeding import draw_from_global_generators, seed_global_generators
from smallfm.core.tensors import apply_per_time
from smallfm.core.types import Field, Time
from smallfm.flow.ode import DEFAULT_STEPS

_GLOBAL_STATE_LOCK = RLock()


@contextmanager
def lock_global_state() -> Iterator[None]:
    """Be the one thread that changes torch's global generators, hooks or compiler stance."""
    # A job that is paused at a checkpoint must not hold the lock.
    with _GLOBAL_STATE_LOCK, use_checkpoint(lambda: None):
        yield


class RandomNumbersDrawn(Exception):
    """A control that was being integrated as an ODE turned out to be stochastic."""


@dataclass(frozen=True)
class SeededControl:
    """Its random numbers depend only on `seed`, and on which of `steps` contains t.

    With `must_be_deterministic`, a call whose result depends on them raises `RandomNumbersDrawn`.
    """

    control: Field
    seed: int
    steps: int = DEFAULT_STEPS
    must_be_deterministic: bool = False

    def __call__(self, x: Tensor, t: Time) -> Tensor:
        return apply_per_time(self._evaluate, x, t)

    def is_repeatable(self, x: Tensor) -> bool:
        """False for a control that has a generator, or other state, of its own."""
        return _is_close(self(x, 0.5), self(x, 0.5))

    def _evaluate(self, x: Tensor, t: float) -> Tensor:
        step = int(self.steps * (1 - (1 - t) ** 0.5) + 1e-9)
        seed, other_seed = np.random.SeedSequence([self.seed, step]).generate_state(2).tolist()
        with lock_global_state():
            with seed_global_generators(seed, x.device):
                u = self.control(x, t)
                if not self.must_be_deterministic:
                    return u
                next_draws = draw_from_global_generators(x.device)
            with seed_global_generators(seed, x.device):
                if next_draws == draw_from_global_generators(x.device):
                    return u
            # Another thread may have drawn the numbers, so confirm that the result depends on them.
            with seed_global_generators(other_seed, x.device):
                if not _is_close(u, self.control(x, t)):
                    raise RandomNumbersDrawn
        return u


def _is_close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=1e-3, atol=1e-5, equal_nan=True)
