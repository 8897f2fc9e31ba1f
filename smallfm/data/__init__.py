"""Datasets, their units and sample spaces, and the readers of tables and images."""
