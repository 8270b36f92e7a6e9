"""The search over training configs."""
