"""Tabular soft optimality: at temperature α, trajectories are weighted by exp(return / α)."""

from smallfm.soft.games import Game, lottery, monkey
from smallfm.soft.tabular import Plan, solve

__all__ = ["Game", "Plan", "lottery", "monkey", "solve"]
