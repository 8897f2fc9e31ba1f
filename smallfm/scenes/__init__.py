"""Converts runs to the arrays and texts of a figure. The renderers do the drawing."""
