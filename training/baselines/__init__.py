"""Baselines that target the tilted distribution p · exp(r/α) / Z. Importing them registers them."""

from . import adjoint_matching, best_of_n, flow_grpo, smc, soft

__all__ = ["adjoint_matching", "best_of_n", "flow_grpo", "smc", "soft"]
