"""Random generators. Code that must use the global ones restores the caller's states afterwards."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch

from smallfm.core.torch_modes import use_float32


def create_generator(seed: int, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(seed)


@contextmanager
def use_generator(generator: torch.Generator) -> Iterator[None]:
    """Make torch's global generator continue the stream of `generator`, then advance `generator`.

    This is for `nn.Module` initializers, which take no generator. The default dtype is float32
    within the block. Do not draw from `generator` itself there, or use this in concurrent threads.
    """
    get_state, set_state = torch.get_rng_state, torch.set_rng_state
    if generator.device.type != "cpu":
        backend = torch.get_device_module(generator.device)
        get_state = partial(backend.get_rng_state, device=generator.device)
        set_state = partial(backend.set_rng_state, device=generator.device)
    with use_float32(), ExitStack() as stack:
        stack.callback(set_state, get_state())
        set_state(generator.get_state())
        yield
        generator.set_state(get_state())


@contextmanager
def seed_torch(seed: int, device: torch.device | str = "cpu") -> Iterator[None]:
    """Seed the generators of the CPU and of `device`. `torch.manual_seed` seeds every device."""
    device = torch.device(device)
    with ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if device.type not in ("cpu", "meta"):
            backend = torch.get_device_module(device)
            stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)
            backend.set_rng_state(create_generator(seed, device).get_state(), device)
        yield


@contextmanager
def seed_global_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Like `seed_torch`, but also seed the global generators of NumPy and Python."""
    with seed_torch(seed, device), ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(random.setstate, random.getstate())
        np.random.seed(seed)
        random.seed(seed)
        yield


def draw_from_global_generators(device: torch.device) -> tuple[float, ...]:
    """Draw one number from each generator, which identifies its position in a seeded sequence."""
    devices = {"cpu", str(device)} - {"meta"}
    draws = (float(torch.rand((), dtype=torch.float32, device=name)) for name in sorted(devices))
    return *draws, np.random.random(), random.random()
