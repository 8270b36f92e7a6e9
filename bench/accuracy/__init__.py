"""Accuracy benchmarks, and experiments that test the claims of the source papers."""
