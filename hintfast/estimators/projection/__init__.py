"""Projection of a trained model onto its soft constraints."""
