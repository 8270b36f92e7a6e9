"""Incremental training for `partial_fit`, from a fixed-size state that holds no training row."""
