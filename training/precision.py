"""Mixed-precision training, on CPUs where it is faster."""

import torch


def has_fast_bfloat16() -> bool:
    """Whether this CPU multiplies matrices faster in bfloat16 than in float32."""
    features = torch.cpu.get_capabilities()
    # Intel's AVX-512 BF16 is slower than its float32. SSE4a identifies AMD's, which is faster.
    return bool(features.get("amx_bf16") or (features.get("avx512_bf16") and features.get("sse4a")))


def use_mixed_precision(enabled: bool | None = None) -> torch.autocast:
    """Autocast to bfloat16 on the CPU. By default it is enabled only where that is faster."""
    if enabled is None:
        enabled = has_fast_bfloat16()
    # Inside any outer autocast, even a disabled one, cached casts would outlive optimizer steps.
    return torch.autocast("cpu", torch.bfloat16, enabled=enabled, cache_enabled=False)
