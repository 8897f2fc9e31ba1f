"""The alignment problem, the control protocol, and controls that need no training loop."""
