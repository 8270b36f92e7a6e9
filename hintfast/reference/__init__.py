"""Pure-Python reference implementations, for testing and benchmarking the compiled kernels."""
