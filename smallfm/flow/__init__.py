"""Probability paths, couplings and solvers."""
