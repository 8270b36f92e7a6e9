# cython: cdivision=True
"""Sampling of one microbatch of a hint's examples: points, reference values and weights."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from hintfast._kernels.network.batch cimport Batch
from hintfast._kernels.network.network cimport is_plain_mlp
from hintfast._kernels.objectives.kinds cimport USES_CALLBACK
from hintfast._kernels.runtime.arrays cimport slice_first_rows, slice_rows
from hintfast._kernels.runtime.callback cimport (
    SAMPLE_EXAMPLES, SAMPLE_POINTS, TRAINING, Request, RequestKind, invoke_callback,
)
from hintfast._kernels.runtime.random cimport derive_key, sample_index
from hintfast._kernels.runtime.real cimport real
from hintfast._kernels.runtime.status cimport Status, make_stopped, make_success
from hintfast._kernels.runtime.table cimport Table, read_cell
from hintfast._kernels.sampling.context cimport SamplingContext, make_hint_request
from hintfast._kernels.sampling.domain cimport UniformNoise
from hintfast._kernels.sampling.hint cimport Hint
from hintfast._kernels.sampling.hint_spec cimport (
    AROUND_DATA, CUSTOM_SAMPLER, UNIFORM_IN_BOX, HintSpec,
)
from hintfast._kernels.sampling.mixup cimport apply_mixup
from hintfast._kernels.sampling.perturbations cimport perturb_points
from hintfast._kernels.simd.primitives cimport Matrix, SimdKernels, avx2_void, avx512_void


cdef inline Status request_points(
    const SamplingContext *context, RequestKind kind, Py_ssize_t block_count, Matrix out
) noexcept nogil:
    cdef Request request = make_hint_request(context, kind, 0, block_count, out, out)
    return make_success() if invoke_callback(context.callback, &request) else make_stopped()


cdef inline void select_row_indices(
    const Hint *source, const uint32_t *random_words, Py_ssize_t start_row, Py_ssize_t count,
    int64_t *row_indices,
) noexcept nogil:
    """Sample with replacement if start_row is negative, and otherwise take consecutive rows."""
    cdef Py_ssize_t i, row_count = source.row_count
    if start_row < 0:
        for i in range(count):
            row_indices[i] = sample_index(random_words[i], row_count)
    else:
        for i in range(count):
            row_indices[i] = start_row + i
    for i in range(count if source.spec.subset else 0):
        row_indices[i] = source.spec.subset[row_indices[i]]


cdef inline void gather_table_rows(
    const SimdKernels *simd, const Table *table, const int64_t *row_indices, Matrix out
) noexcept nogil:
    simd.gather_rows(table.data, table.stride, table.element_size, row_indices, &out)


cdef inline void add_noise(
    const SimdKernels *simd, const UniformNoise *noise, uint64_t key, Matrix points
) noexcept nogil:
    simd.add_uniform_noise(key, &points, noise.keep, noise.low, noise.span)


cdef inline void sample_rows(
    const SamplingContext *context, Batch *batch, const uint32_t *random_words, Matrix out
) noexcept nogil:
    cdef const Hint *source = context.row_source
    select_row_indices(source, random_words, context.start_row, out.row_count, batch.row_indices)
    gather_table_rows(context.network.input_simd, &source.spec.points, batch.row_indices, out)


cdef inline void sample_around_data(const SamplingContext *context, Batch *batch) noexcept nogil:
    """The first quarter of the points is uniform in the data's bounding box. The second quarter is
    interpolated between two rows, the rest are rows, and all but the first quarter get jitter."""
    cdef const SimdKernels *simd = context.network.input_simd
    cdef Py_ssize_t count = batch.example_count, element_size = simd.element_size
    cdef Py_ssize_t rounding = context.key & 3  # stochastic rounding of the quarters
    cdef Py_ssize_t box_count = (count + rounding) >> 2
    cdef Py_ssize_t interpolated_count = ((2 * count + rounding) >> 2) - box_count
    # A point in the box needs a row only for its discrete columns and missing values.
    cdef Py_ssize_t start = box_count if is_plain_mlp(context.network) else 0
    cdef Matrix points = slice_rows(&batch.points, start, count - start, element_size)
    sample_rows(context, batch, batch.random_words + start, points)
    add_noise(
        simd, &context.domain.box, derive_key(context.key, 1),
        slice_first_rows(&batch.points, box_count),
    )

    points = slice_rows(&batch.points, box_count, interpolated_count, element_size)
    cdef Matrix other_rows = slice_rows(
        &batch.points, count - interpolated_count, interpolated_count, element_size
    )
    if count == 1:  # the batch has no other row
        other_rows.data = batch.scratch_points.data
        sample_rows(context, batch, batch.random_words + 4, other_rows)
    simd.interpolate_rows(
        batch.random_words + count, &points, other_rows.data, context.domain.jitter.span
    )
    points.row_count = count - box_count
    add_noise(simd, &context.domain.jitter, derive_key(context.key, 2), points)


cdef inline void fill_references_and_weights(
    const SamplingContext *context, Batch *batch, real *weights
) noexcept nogil:
    cdef const HintSpec *spec = &context.hint.spec
    cdef Py_ssize_t count = batch.example_count, width = context.network.output_count, i, k, index
    cdef const Table *table
    cdef real *values
    cdef real value = 1
    for index in range(2):
        table = &spec.references[index]
        values = <real *>batch.references[index]
        if table.stride:
            gather_table_rows(
                context.network.simd, table, batch.row_indices, Matrix(values, count, width, width)
            )
        elif table.data and width == 1:  # a separate loop with unit stride, which vectorizes
            value = <real>read_cell(table, 0, 0)
            for i in range(count):
                values[i] = value
        elif table.data:
            for k in range(width):
                value = <real>read_cell(table, 0, k)
                for i in range(count):
                    values[i * width + k] = value
    for i in range(count if spec.sample_weights or spec.outputs else 0):
        value = 1
        if spec.sample_weights:
            value = <real>(
                spec.sample_weights[batch.row_indices[i]] / context.hint.mean_sample_weight
            )
        for k in range(width):
            weights[i * width + k] = value if not spec.outputs or spec.outputs[k] else 0


cdef inline void augment_batch(
    const SamplingContext *context, Batch *batch, Matrix points
) noexcept nogil:
    cdef const HintSpec *spec = &context.hint.spec
    cdef const SimdKernels *simd = context.network.input_simd
    simd.fill_random(derive_key(context.key, 1), points.row_count, batch.random_words)
    if simd.element_size == 4:
        apply_mixup(spec, context.network, batch, <float *>points.data)
    else:
        apply_mixup(spec, context.network, batch, <double *>points.data)
    if spec.jitter:
        add_noise(simd, &context.domain.jitter, derive_key(context.key, 2), points)


cdef inline Status sample_first_points(
    const SamplingContext *context, Batch *batch, Matrix points
) noexcept nogil:
    cdef const HintSpec *spec = &context.hint.spec
    cdef const SimdKernels *simd = context.network.input_simd
    # An example uses up to four words: its row, its interpolation, and two for its perturbation.
    cdef bint is_perturbed = spec.column_count or spec.transform_count or context.hint.group_size
    cdef Py_ssize_t words_per_example = (
        4 if is_perturbed else 2 if spec.source == AROUND_DATA else 1
    )
    simd.fill_random(
        derive_key(context.key, 0), max(words_per_example * points.row_count, 5), batch.random_words
    )
    if spec.source == AROUND_DATA:
        sample_around_data(context, batch)
    elif context.row_source:
        sample_rows(context, batch, batch.random_words, points)
    if spec.source == UNIFORM_IN_BOX:
        add_noise(simd, &context.domain.box, derive_key(context.key, 1), points)
    elif spec.source == CUSTOM_SAMPLER:
        return request_points(context, SAMPLE_POINTS, 0, points)
    return make_success()


cdef inline Status sample_generic(
    const SamplingContext *context, Batch *batch, Py_ssize_t count
) noexcept nogil:
    cdef const HintSpec *spec = &context.hint.spec
    cdef const SimdKernels *simd = context.network.input_simd
    cdef Matrix points = slice_first_rows(&batch.points, count)
    batch.example_count, batch.point_count = count, count * spec.points_per_example
    batch.has_implicit_pairs = context.hint.has_implicit_pairs
    if context.hint.traits.flags & USES_CALLBACK:
        points.row_count = batch.point_count
        return request_points(context, SAMPLE_EXAMPLES, spec.points_per_example, points)

    cdef Status status = sample_first_points(context, batch, points)
    if status.code:
        return status
    if context.network.simd.element_size == 4:
        fill_references_and_weights(context, batch, <float *>batch.error_weights)
    else:
        fill_references_and_weights(context, batch, <double *>batch.error_weights)
    if spec.points_per_example == 1:
        if (spec.mixup_fraction or spec.jitter) and context.stream == TRAINING:
            augment_batch(context, batch, points)
    elif spec.partners.data:
        gather_table_rows(
            simd, &spec.partners, batch.row_indices,
            slice_rows(&batch.points, count, count, simd.element_size),
        )
    elif simd.element_size == 4:
        return perturb_points(context, batch, <float *>points.data)
    else:
        return perturb_points(context, batch, <double *>points.data)
    return make_success()


cdef inline avx512_void sample_avx512(
    const SamplingContext *context, Batch *batch, Py_ssize_t count, Status *status
) noexcept nogil:
    status[0] = sample_generic(context, batch, count)


cdef inline avx2_void sample_avx2(
    const SamplingContext *context, Batch *batch, Py_ssize_t count, Status *status
) noexcept nogil:
    status[0] = sample_generic(context, batch, count)


cdef inline Status sample_examples(
    const SamplingContext *context, Batch *batch, Py_ssize_t count
) noexcept nogil:
    """Fill the batch with `count` examples."""
    cdef const SimdKernels *simd = context.network.simd
    cdef Py_ssize_t vector_bytes = simd.lane_count * simd.element_size
    cdef Status status
    if vector_bytes == 64:
        sample_avx512(context, batch, count, &status)
    elif vector_bytes == 32:
        sample_avx2(context, batch, count, &status)
    else:
        status = sample_generic(context, batch, count)
    return status
