"""Experiments that decide which defaults the estimators have."""
