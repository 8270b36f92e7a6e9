# The objectives on C arrays: hf_examples_f32 and the others.

from libc.stdint cimport SIZE_MAX

from hintfast._kernels.objectives.array_evaluation cimport (
    ArrayEvaluation, initialize_evaluation, run_evaluation, set_scalar_reference,
)
from hintfast._kernels.objectives.kinds cimport (
    APPROXIMATION, BINARY, CONVEXITY, INVARIANCE, LOG_LOSS, MONOTONICITY, ODDNESS, SQUARED,
    ObjectiveKind,
)
from hintfast._kernels.runtime.arrays cimport read_element
from hintfast._kernels.runtime.status cimport make_invalid, make_invalid_simd, make_null_pointer
from hintfast._kernels.simd.primitives cimport select_kernels
from hintfast.c_api cimport hf_status


cdef struct References:
    # The formula's arguments other than the outputs. A length of 1 is broadcast.
    Py_ssize_t array_count
    const void *first
    const void *second
    size_t length
    Py_ssize_t element_size


cdef References make_no_references() noexcept nogil:
    return References(0, NULL, NULL, 0, 0)


cdef References make_scalar_reference(const double *value) noexcept nogil:
    return References(1, value, NULL, 1, 8)


cdef hf_status evaluate_arrays(
    ObjectiveKind kind, Py_ssize_t element_size, const void **outputs, References references,
    size_t count, double *error, void **gradients,
) noexcept nogil:
    cdef ArrayEvaluation evaluation
    cdef const void *reference
    cdef Py_ssize_t i
    if not select_kernels(element_size):
        return make_invalid_simd()
    if not 1 <= count <= SIZE_MAX // 16:
        return make_invalid("count must be at least 1, and small enough to fit in memory")
    if references.array_count and references.length != 1 and references.length != count:
        return make_invalid("bounds must be 1 or count")
    initialize_evaluation(&evaluation, kind, select_kernels(element_size), count)
    for i in range(evaluation.traits.points_per_example):
        if not (outputs[i] and gradients[i] and error):
            return make_null_pointer()
        evaluation.operands.outputs[i], evaluation.operands.gradients[i] = outputs[i], gradients[i]
    for i in range(references.array_count):
        reference = references.second if i else references.first
        if not reference:
            return make_null_pointer()
        evaluation.operands.references[i] = reference
        if references.length == 1:
            set_scalar_reference(
                &evaluation, i, read_element(reference, 0, references.element_size)
            )
    return run_evaluation(&evaluation, error)


cdef public hf_status hf_examples_f32(
    const float *g, const float *y, size_t count, double *error, float *dg
) noexcept nogil:
    return evaluate_arrays(SQUARED, 4, [g], References(1, y, NULL, count, 4), count, error, [dg])


cdef public hf_status hf_examples_f64(
    const double *g, const double *y, size_t count, double *error, double *dg
) noexcept nogil:
    return evaluate_arrays(SQUARED, 8, [g], References(1, y, NULL, count, 8), count, error, [dg])


cdef public hf_status hf_log_loss_f32(
    const float *z, const float *y, size_t count, double *error, float *dz
) noexcept nogil:
    return evaluate_arrays(LOG_LOSS, 4, [z], References(1, y, NULL, count, 4), count, error, [dz])


cdef public hf_status hf_log_loss_f64(
    const double *z, const double *y, size_t count, double *error, double *dz
) noexcept nogil:
    return evaluate_arrays(LOG_LOSS, 8, [z], References(1, y, NULL, count, 8), count, error, [dz])


cdef public hf_status hf_oddness_f32(
    const float *g, const float *g2, double total, size_t count, double *error, float *dg,
    float *dg2
) noexcept nogil:
    return evaluate_arrays(
        ODDNESS, 4, [g, g2], make_scalar_reference(&total), count, error, [dg, dg2]
    )


cdef public hf_status hf_oddness_f64(
    const double *g, const double *g2, double total, size_t count, double *error, double *dg,
    double *dg2
) noexcept nogil:
    return evaluate_arrays(
        ODDNESS, 8, [g, g2], make_scalar_reference(&total), count, error, [dg, dg2]
    )


cdef public hf_status hf_invariance_f32(
    const float *g, const float *g2, size_t count, double *error, float *dg, float *dg2
) noexcept nogil:
    return evaluate_arrays(INVARIANCE, 4, [g, g2], make_no_references(), count, error, [dg, dg2])


cdef public hf_status hf_invariance_f64(
    const double *g, const double *g2, size_t count, double *error, double *dg, double *dg2
) noexcept nogil:
    return evaluate_arrays(INVARIANCE, 8, [g, g2], make_no_references(), count, error, [dg, dg2])


cdef public hf_status hf_monotonicity_f32(
    const float *g, const float *g2, size_t count, double *error, float *dg, float *dg2
) noexcept nogil:
    return evaluate_arrays(MONOTONICITY, 4, [g, g2], make_no_references(), count, error, [dg, dg2])


cdef public hf_status hf_monotonicity_f64(
    const double *g, const double *g2, size_t count, double *error, double *dg, double *dg2
) noexcept nogil:
    return evaluate_arrays(MONOTONICITY, 8, [g, g2], make_no_references(), count, error, [dg, dg2])


cdef public hf_status hf_approximation_f32(
    const float *g, const float *low, const float *high, size_t bounds, size_t count,
    double *error, float *dg
) noexcept nogil:
    return evaluate_arrays(
        APPROXIMATION, 4, [g], References(2, low, high, bounds, 4), count, error, [dg]
    )


cdef public hf_status hf_approximation_f64(
    const double *g, const double *low, const double *high, size_t bounds, size_t count,
    double *error, double *dg
) noexcept nogil:
    return evaluate_arrays(
        APPROXIMATION, 8, [g], References(2, low, high, bounds, 8), count, error, [dg]
    )


cdef public hf_status hf_binary_f32(
    const float *g, size_t count, double *error, float *dg
) noexcept nogil:
    return evaluate_arrays(BINARY, 4, [g], make_no_references(), count, error, [dg])


cdef public hf_status hf_binary_f64(
    const double *g, size_t count, double *error, double *dg
) noexcept nogil:
    return evaluate_arrays(BINARY, 8, [g], make_no_references(), count, error, [dg])


cdef public hf_status hf_convexity_f32(
    const float *left, const float *middle, const float *right, int concave, size_t count,
    double *error, float *dleft, float *dmiddle, float *dright
) noexcept nogil:
    cdef double sign = -1 if concave else 1
    return evaluate_arrays(
        CONVEXITY, 4, [left, middle, right], make_scalar_reference(&sign), count, error,
        [dleft, dmiddle, dright],
    )


cdef public hf_status hf_convexity_f64(
    const double *left, const double *middle, const double *right, int concave, size_t count,
    double *error, double *dleft, double *dmiddle, double *dright
) noexcept nogil:
    cdef double sign = -1 if concave else 1
    return evaluate_arrays(
        CONVEXITY, 8, [left, middle, right], make_scalar_reference(&sign), count, error,
        [dleft, dmiddle, dright],
    )
