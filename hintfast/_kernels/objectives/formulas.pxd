# cython: cdivision=True
"""The error of each loss and hint on one example.

g is a network output, z a logit and y a target. Each function returns the error, and writes its
derivative with respect to each output through the pointer arguments.
"""

from libc.math cimport log, logf

from hintfast._kernels.runtime.real cimport real


cdef inline real squared(real g, real y, real *dg) noexcept nogil:
    """(g - y)**2"""
    cdef real residual = g - y
    dg[0] = residual + residual
    return residual * residual


cdef inline real compute_log(real x) noexcept nogil:
    if real is float:
        return logf(x)
    else:
        return log(x)


cdef inline real log_loss(real z, real g, real y, real *dz) noexcept nogil:
    """-y log(g) - (1 - y) log(1 - g) for g = sigmoid(z), in a form that stays accurate when g
    rounds to 0 or 1. The derivative is with respect to z."""
    dz[0] = g - y
    return max(z, <real>0) - y * z - compute_log(max(g, <real>1 - g))


cdef inline real softmax_log_loss(real log_g, real g, real y, real *dz) noexcept nogil:
    """-y log(g) for one class, where g = softmax(z). The derivative is that of the sum over all
    classes with respect to this class's z."""
    dz[0] = g - y
    return -y * log_g


cdef inline real oddness(real g, real g2, real total, real *dg, real *dg2) noexcept nogil:
    """(g + g2 - total)**2, where total is 0, or 1 for probabilities."""
    cdef real error = squared(g + g2, total, dg)
    dg2[0] = dg[0]
    return error


cdef inline real invariance(real g, real g2, real *dg, real *dg2) noexcept nogil:
    """(g - g2)**2"""
    cdef real error = squared(g, g2, dg)
    dg2[0] = -dg[0]
    return error


cdef inline real monotonicity(real g, real g2, real *dg, real *dg2) noexcept nogil:
    """max(g - g2, 0)**2"""
    return invariance(g, min(g, g2), dg, dg2)


cdef inline real approximation(real g, real low, real high, real *dg) noexcept nogil:
    """(g - clip(g, low, high))**2"""
    return squared(g, min(max(g, low), high), dg)


cdef inline real binary(real g, real *dg) noexcept nogil:
    """g (1 - g)"""
    dg[0] = <real>1 - g - g
    return g * (<real>1 - g)


cdef inline real convexity(
    real left, real middle, real right, real sign, real *dleft, real *dmiddle, real *dright
) noexcept nogil:
    """max(sign * (middle - (left + right) / 2), 0)**2, where sign is 1 if convex, -1 if concave."""
    cdef real violation = max(sign * (middle - <real>0.5 * (left + right)), <real>0)
    dmiddle[0] = sign * (violation + violation)
    dleft[0] = dright[0] = -sign * violation
    return violation * violation
