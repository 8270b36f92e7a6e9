"""Committees of threshold units: packed weights, correction rule and training."""
