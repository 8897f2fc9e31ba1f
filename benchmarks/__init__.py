"""Speed and quality benchmarks, against other libraries. Run `python -m benchmarks`."""
