"""Random tensors and modules from an explicit generator, on that generator's device."""

from collections.abc import Callable

import torch
from torch import Generator, Tensor, nn

from smallfm.core.seeding import create_generator, use_generator


def draw_normal(generator: Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=generator, device=generator.device, dtype=torch.float32)


def draw_uniform(generator: Generator, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.rand(shape, generator=generator, device=generator.device, dtype=dtype)


def draw_integers(generator: Generator, high: int, *shape: int) -> Tensor:
    """Uniform integers from 0 to `high` − 1."""
    return torch.randint(high, shape, generator=generator, device=generator.device)


def draw_permutation(generator: Generator, count: int) -> Tensor:
    return torch.randperm(count, generator=generator, device=generator.device)


def spawn_cpu_generator(generator: Generator) -> Generator:
    """An independent generator, seeded by one draw from `generator`."""
    return create_generator(int(draw_integers(generator, 2**62)))


def create_module[Module: nn.Module](factory: Callable[[], Module], generator: Generator) -> Module:
    """Call `factory` with initial weights from `generator`, and move the module to its device."""
    # Initializers run on the CPU, so they cannot continue the stream of another device.
    is_on_cpu = generator.device.type == "cpu"
    with use_generator(generator if is_on_cpu else spawn_cpu_generator(generator)):
        return factory().to(generator.device)
