"""Reward functions r(x) in model coordinates: their types, readers and serialization."""
