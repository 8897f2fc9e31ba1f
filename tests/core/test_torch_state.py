import torch

from smallfm.core.seeding import create_generator, use_generator
from smallfm.core.torch_modes import reset_torch_modes


def test_use_generator_continues_and_advances_the_stream():
    generator, reference = create_generator(3), create_generator(3)
    draws = [torch.rand(2, generator=generator)]
    with use_generator(generator):
        draws.append(torch.rand(2))
    draws.append(torch.rand(2, generator=generator))
    assert torch.equal(torch.cat(draws), torch.rand(6, generator=reference))


def test_use_generator_restores_the_global_generator():
    state = torch.get_rng_state()
    with use_generator(create_generator(0)):
        torch.rand(2)
    assert torch.equal(torch.get_rng_state(), state)


def test_use_generator_uses_float32_and_restores_the_default_dtype():
    torch.set_default_dtype(torch.float64)
    try:
        with use_generator(create_generator(0)):
            assert torch.get_default_dtype() == torch.float32
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_reset_torch_modes_disables_autocast():
    matrix = torch.eye(2)
    with torch.autocast("cpu", torch.bfloat16):
        assert (matrix @ matrix).dtype == torch.bfloat16
        with reset_torch_modes():
            assert (matrix @ matrix).dtype == torch.float32
