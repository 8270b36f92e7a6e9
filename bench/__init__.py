"""Benchmarks of hintfast against baselines. ``README.md`` has the commands and the targets."""
