"""A loaded model: its parts, its sampling and its storage."""
