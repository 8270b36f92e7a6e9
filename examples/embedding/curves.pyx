"""A Cython extension that calls hintfast without the GIL."""

from hintfast.c_api cimport hf_monotonicity_f64, hf_status
from hintfast.kernels cimport monotonicity, squared


def fit_increasing_curve(const double[::1] y, double[::1] g, int iteration_count):
    """Fit g to y by gradient descent, with a heavy penalty on decreases. Uses inline kernels."""
    cdef double dg, dg2
    cdef Py_ssize_t i
    with nogil:
        for _ in range(iteration_count):
            for i in range(len(g)):
                squared(g[i], y[i], &dg)
                g[i] -= 0.001 * dg
            for i in range(1, len(g)):
                monotonicity(g[i - 1], g[i], &dg, &dg2)
                g[i - 1] -= 0.25 * dg
                g[i] -= 0.25 * dg2


def compute_monotonicity_error(const double[::1] g):
    """Return the mean squared decrease between consecutive values. Calls libhintfast."""
    cdef double[::1] dg = g.copy(), dg2 = g.copy()
    cdef double error
    cdef hf_status status
    with nogil:
        status = hf_monotonicity_f64(&g[0], &g[1], len(g) - 1, &error, &dg[0], &dg2[0])
    if status.code:
        raise ValueError(status.message.decode())
    return error
