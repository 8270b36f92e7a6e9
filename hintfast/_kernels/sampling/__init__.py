"""Hint specifications, and the sampling of their examples."""
