"""NumPy baseline for `hintfast.kernels`, with the same function names and signatures.

Each function returns the mean error, then its gradient with respect to each array of outputs g.
Operations are in place wherever that saves an allocation.
"""

import numpy as np


def reduce_residuals(residuals):
    """Return the mean square of `residuals`, and its gradient, which overwrites them."""
    error = np.vdot(residuals, residuals) / residuals.size
    residuals *= 2 / residuals.size
    return error, residuals


def examples(g, y):
    return reduce_residuals(g - y)


def oddness(g, g2):
    error, gradient = reduce_residuals(g + g2)
    return error, gradient, gradient


def invariance(g, g2):
    error, gradient = reduce_residuals(g - g2)
    return error, gradient, -gradient


def monotonicity(g, g2):
    decreases = g - g2
    error, gradient = reduce_residuals(np.maximum(decreases, 0, out=decreases))
    return error, gradient, -gradient


def approximation(g, low, high):
    clipped = g.clip(low, high)
    return reduce_residuals(np.subtract(g, clipped, out=clipped))


def binary(g):
    gradient = 1 - g
    error = np.vdot(g, gradient) / g.size
    gradient -= g
    gradient *= 1 / g.size
    return error, gradient
