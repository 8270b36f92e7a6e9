"""libhintfast, which implements hintfast.h on top of the kernels."""
