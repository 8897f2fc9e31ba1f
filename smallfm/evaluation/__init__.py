"""Scores of a control against the best known J, and of samples against the tilted distribution."""
