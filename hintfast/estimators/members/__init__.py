"""Training one member of an ensemble."""
