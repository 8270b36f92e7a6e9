"""Losses and link functions."""
