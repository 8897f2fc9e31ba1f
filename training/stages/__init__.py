"""The stages of training. Each has its own config, seed and artifact."""
