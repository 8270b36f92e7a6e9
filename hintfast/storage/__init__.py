"""Model files: the archive format, and `save` and `load`."""
