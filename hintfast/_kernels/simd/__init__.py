"""SIMD primitives in C, compiled once per instruction set and floating-point type."""
