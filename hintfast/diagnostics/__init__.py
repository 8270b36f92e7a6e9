"""Audits of models, and conflicts between hints and labels."""
