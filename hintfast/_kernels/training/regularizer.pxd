# cython: cdivision=True
"""The proximal step: weight decay, then group lassos on the weights that read a network's
features. The parameters must be float32.

Each operator scales weights, so it preserves sign constraints.
"""

from libc.math cimport sqrtf
from libc.stdint cimport int32_t
from libc.string cimport memset

from hintfast._kernels.simd.primitives cimport SimdKernels, select_kernels


cdef enum:
    DECAY_BLOCK_SIZE = 512


cdef struct Regularizer:
    float *parameters
    const float *decay_rates  # per parameter
    Py_ssize_t parameter_count
    # Views into the parameters. Both matrices are contiguous and have one row per feature.
    float *layer_weights
    float *skip_weights
    Py_ssize_t feature_count, column_count, layer_width, output_count
    const int32_t *feature_offsets  # column j has the features from [j] up to [j + 1]
    float column_adaptivity, connection_adaptivity  # see compute_adaptive_factors
    # The penalty of each group. A connection is the weights from one column to one unit.
    const float *feature_penalties
    const float *column_penalties
    const float *connection_penalties  # NULL disables that lasso
    float *scratch  # column_count * layer_width elements


cdef inline void apply_weight_decay(const Regularizer *regularizer, float step_size) noexcept nogil:
    """parameters *= exp(-step_size * decay_rates)"""
    cdef const SimdKernels *simd = select_kernels(sizeof(float))
    cdef float factors[DECAY_BLOCK_SIZE]
    cdef Py_ssize_t start = 0, count, i
    while start < regularizer.parameter_count:
        count = min(<Py_ssize_t>DECAY_BLOCK_SIZE, regularizer.parameter_count - start)
        for i in range(count):
            factors[i] = -step_size * regularizer.decay_rates[start + i]
        simd.exp(factors, count, factors)
        for i in range(count):
            regularizer.parameters[start + i] *= factors[i]
        start += count


cdef inline float compute_shrinkage_factor(float squared_norm, float threshold) noexcept nogil:
    """Return the factor of block soft-thresholding, max(1 - threshold / norm, 0)."""
    return max(1 - threshold / sqrtf(squared_norm + <float>1e-30), <float>0)


cdef inline float sum_squares(const float *values, Py_ssize_t count) noexcept nogil:
    cdef float total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += values[i] * values[i]
    return total


cdef inline void scale_elements(float *values, float factor, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        values[i] *= factor


cdef inline void compute_adaptive_factors(
    float *squared_norms, const float *penalties, Py_ssize_t count, float step_size,
    float adaptivity,
) noexcept nogil:
    """Replace each group's squared norm by its shrinkage factor. As in the adaptive lasso, a
    positive adaptivity lowers the penalty of groups whose norm is above the root mean square."""
    cdef float mean = 1e-30
    cdef Py_ssize_t i
    for i in range(count):
        mean += squared_norms[i] / count
    for i in range(count):
        squared_norms[i] = compute_shrinkage_factor(
            squared_norms[i],
            step_size * penalties[i] * (1 + adaptivity)
            / (1 + adaptivity * sqrtf(squared_norms[i] / mean)),
        )


cdef inline void scale_features(
    const Regularizer *regularizer, Py_ssize_t start, Py_ssize_t end, float factor
) noexcept nogil:
    cdef Py_ssize_t width = regularizer.layer_width, output_count = regularizer.output_count
    if factor != 1:
        scale_elements(regularizer.layer_weights + start * width, factor, (end - start) * width)
        scale_elements(
            regularizer.skip_weights + start * output_count, factor, (end - start) * output_count
        )


cdef inline void apply_feature_and_column_lassos(
    const Regularizer *regularizer, float step_size, float adaptivity
) noexcept nogil:
    cdef Py_ssize_t j, f, width = regularizer.layer_width, output_count = regularizer.output_count
    cdef const int32_t *offsets = regularizer.feature_offsets
    cdef float *columns = regularizer.scratch  # squared norms, then factors
    cdef float squared_norm, factor
    for j in range(regularizer.column_count):
        columns[j] = 0
        for f in range(offsets[j], offsets[j + 1]):
            squared_norm = sum_squares(regularizer.layer_weights + f * width, width)
            squared_norm += sum_squares(regularizer.skip_weights + f * output_count, output_count)
            factor = compute_shrinkage_factor(
                squared_norm, step_size * regularizer.feature_penalties[f]
            )
            scale_features(regularizer, f, f + 1, factor)
            columns[j] += squared_norm * factor * factor
    compute_adaptive_factors(
        columns, regularizer.column_penalties, regularizer.column_count, step_size, adaptivity
    )
    for j in range(regularizer.column_count):
        scale_features(regularizer, offsets[j], offsets[j + 1], columns[j])


cdef inline void apply_connection_lasso(
    const Regularizer *regularizer, float step_size, float adaptivity
) noexcept nogil:
    cdef Py_ssize_t j, f, k, width = regularizer.layer_width
    cdef Py_ssize_t connection_count = regularizer.column_count * width
    cdef const int32_t *offsets = regularizer.feature_offsets
    cdef float *weights = regularizer.layer_weights
    cdef float *connections = regularizer.scratch  # squared norms, then factors
    memset(connections, 0, connection_count * sizeof(float))
    for j in range(regularizer.column_count):
        for f in range(offsets[j], offsets[j + 1]):
            for k in range(width):
                connections[j * width + k] += weights[f * width + k] * weights[f * width + k]
    compute_adaptive_factors(
        connections, regularizer.connection_penalties, connection_count, step_size, adaptivity
    )
    for j in range(regularizer.column_count):
        for f in range(offsets[j], offsets[j + 1]):
            for k in range(width):
                weights[f * width + k] *= connections[j * width + k]


cdef inline void apply_proximal_step(
    const Regularizer *regularizer, float step_size
) noexcept nogil:
    """step_size is the sum of the learning rates since the previous proximal step."""
    apply_weight_decay(regularizer, step_size)
    apply_feature_and_column_lassos(regularizer, step_size, regularizer.column_adaptivity)
    if regularizer.connection_penalties:
        apply_connection_lasso(regularizer, step_size, regularizer.connection_adaptivity)
