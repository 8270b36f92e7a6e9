"""The compiled kernels. This package is private and imports no other module of hintfast."""
