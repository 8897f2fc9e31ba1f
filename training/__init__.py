"""Everything that fits a network, and the publishing of trained models."""

lazy from .publishing.model import push
lazy from .run import train

__all__ = ["push", "train"]
