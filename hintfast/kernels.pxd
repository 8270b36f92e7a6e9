"""The error of each hint on one example, for Cython loops. The functions are inline and nogil.

All arguments are float, or all are double. Each function returns the error, and writes its
derivative with respect to each output through the pointer arguments.

    squared(g, y, &dg)
    log_loss(z, g, y, &dz)                   where g = sigmoid(z)
    oddness(g, g2, total, &dg, &dg2)
    invariance(g, g2, &dg, &dg2)
    monotonicity(g, g2, &dg, &dg2)
    approximation(g, low, high, &dg)
    binary(g, &dg)
    convexity(left, middle, right, sign, &dleft, &dmiddle, &dright)
"""

from hintfast._kernels.objectives.formulas cimport (
    approximation, binary, convexity, invariance, log_loss, monotonicity, oddness, squared,
)
