# cython: cdivision=True
"""The weighted sum of an objective's errors over arrays of outputs, and its gradient."""

from hintfast._kernels.objectives.kinds cimport ObjectiveKind, Operands, apply_formula
from hintfast._kernels.runtime.real cimport real
from hintfast._kernels.runtime.status cimport Status, make_invalid, make_success
from hintfast._kernels.simd.primitives cimport SimdKernels, avx2_void, avx512_void


cdef enum:
    ERROR_BLOCK_SIZE = 1024  # errors are summed in their dtype within a block, in double across


cdef inline void multiply_elements(
    real *values, const real *factors, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        values[i] *= factors[i]


cdef inline Status sum_errors(
    const SimdKernels *simd, ObjectiveKind kind, const Operands *operands, const real *weights,
    double *error,
) noexcept nogil:
    cdef real errors[ERROR_BLOCK_SIZE]
    cdef double total = 0
    cdef Py_ssize_t start = 0, count, point
    while start < operands.count:
        count = min(<Py_ssize_t>ERROR_BLOCK_SIZE, operands.count - start)
        if not apply_formula(kind, operands, start, start + count, &errors[0]):
            return make_invalid("kind has no error formula")
        if weights:
            multiply_elements(&errors[0], weights + start, count)
            for point in range(operands.points_per_example):
                multiply_elements(<real *>operands.gradients[point] + start, weights + start, count)
        total += simd.sum(errors, count)
        start += count
    error[0] = total * operands.scale
    return make_success()


cdef inline Status evaluate_generic(
    const SimdKernels *simd, ObjectiveKind kind, const Operands *operands, double *error
) noexcept nogil:
    if simd.element_size == 4:
        return sum_errors(simd, kind, operands, <const float *>operands.weights, error)
    return sum_errors(simd, kind, operands, <const double *>operands.weights, error)


cdef inline avx512_void evaluate_avx512(
    const SimdKernels *simd, ObjectiveKind kind, const Operands *operands, double *error,
    Status *status,
) noexcept nogil:
    status[0] = evaluate_generic(simd, kind, operands, error)


cdef inline avx2_void evaluate_avx2(
    const SimdKernels *simd, ObjectiveKind kind, const Operands *operands, double *error,
    Status *status,
) noexcept nogil:
    status[0] = evaluate_generic(simd, kind, operands, error)


cdef inline Status evaluate_objective(
    const SimdKernels *simd, ObjectiveKind kind, const Operands *operands, double *error
) noexcept nogil:
    """Set error to scale * sum(weights * errors) and fill operands.gradients, in simd's dtype."""
    cdef Py_ssize_t vector_bytes = simd.lane_count * simd.element_size
    cdef Status status
    if vector_bytes == 64:
        evaluate_avx512(simd, kind, operands, error, &status)
    elif vector_bytes == 32:
        evaluate_avx2(simd, kind, operands, error, &status)
    else:
        status = evaluate_generic(simd, kind, operands, error)
    return status
