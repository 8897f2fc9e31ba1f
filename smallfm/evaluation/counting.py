"""The cost of a method, as the number of points that it passes forward through a network."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn.modules import module


@dataclass
class EvaluationCounter:
    """The sum of the batch sizes of the forward passes so far."""

    total: int = 0


@contextmanager
def count_evaluations() -> Iterator[EvaluationCounter]:
    """Count this thread's forward passes through any `nn.Module`, excluding nested ones."""
    counter, thread_id, depth = EvaluationCounter(), threading.get_ident(), 0

    def enter_module(_: Any, arguments: tuple[Any, ...]) -> None:
        nonlocal depth
        if threading.get_ident() == thread_id:
            if depth == 0:
                batch_sizes = (len(x) for x in arguments if isinstance(x, Tensor) and x.dim() > 1)
                counter.total += next(batch_sizes, 0)
            depth += 1

    def exit_module(*_: Any) -> None:
        nonlocal depth
        if threading.get_ident() == thread_id:
            depth -= 1

    with (
        module.register_module_forward_pre_hook(enter_module),
        module.register_module_forward_hook(exit_module, always_call=True),
    ):
        yield counter
