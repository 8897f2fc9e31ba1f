"""`seed_torch` seeds only the given device, and restores its generator."""

import pytest
import torch

from smallfm.core.seeding import create_generator, seed_torch


def test_seeding_the_cpu_does_not_seed_a_gpu(monkeypatch):
    calls = []
    for name in ("manual_seed", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, calls.append)
    with seed_torch(3):
        values = torch.rand(4)
    assert not calls
    assert torch.equal(values, torch.rand(4, generator=create_generator(3)))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_seeding_a_gpu_is_reproducible_and_restores_its_generator():
    state, draws = torch.cuda.get_rng_state(), []
    for _ in range(2):
        with seed_torch(3, "cuda"):
            draws.append(torch.rand(4, device="cuda"))
    assert torch.equal(*draws)
    assert torch.equal(torch.cuda.get_rng_state(), state)
