"""Accuracy and speed measurements. Run them with `python -m benchmarks`."""
