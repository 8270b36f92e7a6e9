# cython: cdivision=True
"""The second and third points of examples, derived from the first points.

`points` is batch.points.data in its actual type. Of the batch's four blocks of random words, the
third selects each example's column or transform, and the fourth its amount.
"""

from libc.math cimport ceil
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from hintfast._kernels.network.batch cimport Batch
from hintfast._kernels.objectives.kinds cimport (
    CENTRAL_STEP, FORWARD_STEP, REFLECTION, TRANSFORMATION, Perturbation,
)
from hintfast._kernels.runtime.arrays cimport slice_first_rows, write_element
from hintfast._kernels.runtime.callback cimport APPLY_TRANSFORM, Request, invoke_callback
from hintfast._kernels.runtime.random cimport sample_fraction, sample_index
from hintfast._kernels.runtime.real cimport real
from hintfast._kernels.runtime.status cimport Status, make_invalid, make_stopped, make_success
from hintfast._kernels.sampling.context cimport SamplingContext, make_hint_request
from hintfast._kernels.sampling.domain cimport ColumnDomain, clamp_step
from hintfast._kernels.sampling.hint cimport Hint
from hintfast._kernels.sampling.hint_spec cimport (
    AROUND_DATA, CUSTOM_TRANSFORM, SHIFT, HintSpec, Transform,
)
from hintfast._kernels.sampling.permutation_group cimport (
    apply_permutation, get_column_index, get_column_sign,
)


cdef inline double sample_step_length(uint32_t random_word) noexcept nogil:
    """Return a length in units of step_scale, uniform up to 2, 1, 1/2 or 1/4 with equal
    probability. Short steps detect local violations, and long steps detect gradual ones."""
    return <int32_t>((random_word >> 2 | 1) >> (random_word & 3)) * (1.0 / (1 << 29))


cdef inline void sample_implicit_steps(
    const SamplingContext *context, Batch *batch, const real *points
) noexcept nogil:
    """A step h along column j adds h times row j of the weights to the first preactivations."""
    cdef const int32_t *signed_columns = context.hint.spec.columns
    cdef const ColumnDomain *domains = context.domain.columns
    cdef Py_ssize_t count = batch.example_count, column_count = context.hint.spec.column_count, i
    cdef Py_ssize_t stride = batch.points.stride
    cdef const uint32_t *words = batch.random_words + 2 * count
    cdef real *steps = <real *>batch.pairs.coefficients
    cdef int32_t *columns = batch.pairs.weight_rows
    cdef int32_t signed_column
    cdef real x
    batch.pairs.sign = 1
    for i in range(count):
        signed_column = signed_columns[sample_index(words[i], column_count)]
        columns[i] = get_column_index(signed_column)
        steps[i] = <real>(
            domains[get_column_index(signed_column)].step_scale * get_column_sign(signed_column)
        )
    for i in range(count):
        steps[i] *= <real>sample_step_length(words[count + i])
    for i in range(0 if context.hint.spec.source == AROUND_DATA else count):
        x = points[i * stride + columns[i]]
        steps[i] = <real>(clamp_step(&domains[columns[i]], x, steps[i]) - x)


cdef inline void sample_column_steps(
    const SamplingContext *context, Batch *batch, real *points
) noexcept nogil:
    cdef const HintSpec *spec = &context.hint.spec
    cdef Py_ssize_t count = batch.example_count, stride = batch.points.stride
    cdef Py_ssize_t block_size = count * stride, output_count = context.network.output_count, i, k
    cdef const uint32_t *words = batch.random_words + 2 * count
    cdef const ColumnDomain *domain
    cdef int32_t signed_column
    cdef double length, sign
    cdef real *x  # the stepped column of the example's first point
    for i in range(1, spec.points_per_example):
        memcpy(points + i * block_size, points, block_size * sizeof(real))
    for i in range(count):
        signed_column = spec.columns[sample_index(words[i], spec.column_count)]
        domain = &context.domain.columns[get_column_index(signed_column)]
        x = points + i * stride + get_column_index(signed_column)
        sign = get_column_sign(signed_column)
        length = domain.step_scale * sample_step_length(words[count + i])
        if domain.is_discrete:
            length = ceil(length)
        if context.hint.traits.perturbation == FORWARD_STEP:
            x[block_size] = <real>clamp_step(domain, x[0], sign * length)
        else:
            x[2 * block_size] = <real>clamp_step(domain, x[0], length)
            x[0] = <real>clamp_step(domain, x[0], -length)
            if domain.is_discrete and <int64_t>(x[2 * block_size] - x[0]) & 1:
                x[0] = x[2 * block_size]  # the midpoint is not a code, so collapse the example
            x[block_size] = <real>0.5 * (x[0] + x[2 * block_size])
            for k in range(output_count):
                write_element(
                    batch.references[0], i * output_count + k, context.network.simd.element_size,
                    sign,
                )


cdef inline void negate_points(
    const SamplingContext *context, Batch *batch, real *points
) noexcept nogil:
    cdef Py_ssize_t i, count = batch.example_count, block_size = count * batch.points.stride
    cdef int32_t bias_row = <int32_t>context.network.input_count  # the biases follow the weights
    cdef int32_t *weight_rows = batch.pairs.weight_rows
    cdef real *coefficients = <real *>batch.pairs.coefficients
    if batch.has_implicit_pairs:  # z(-x) = 2 * biases - z(x)
        batch.pairs.sign = -1
        for i in range(count):
            coefficients[i], weight_rows[i] = 2, bias_row
    else:
        for i in range(block_size):
            points[block_size + i] = -points[i]


cdef inline void shift_or_scale(
    const Transform *transform, uint32_t random_word, real *point
) noexcept nogil:
    cdef real amount = <real>(
        transform.low + sample_fraction(random_word) * (transform.high - transform.low)
    )
    cdef Py_ssize_t i
    for i in range(transform.column_count):
        if transform.kind == SHIFT:
            point[get_column_index(transform.columns[i])] += amount
        else:
            point[get_column_index(transform.columns[i])] *= amount


cdef inline Status transform_points(
    const SamplingContext *context, Batch *batch, real *points
) noexcept nogil:
    """Each example samples one transform. The whole group counts as one more, the last."""
    cdef const Hint *hint = context.hint
    cdef const Transform *transform
    cdef Py_ssize_t count = batch.example_count, stride = batch.points.stride
    cdef Py_ssize_t width = batch.points.width, i, index, element
    cdef Py_ssize_t choice_count = hint.spec.transform_count + (hint.group_size > 0)
    cdef const uint32_t *words = batch.random_words + 2 * count
    cdef real *out = points + count * stride
    cdef const real *source
    cdef Request request
    for index in range(hint.spec.transform_count):
        transform, source = &hint.spec.transforms[index], points
        if transform.kind == CUSTOM_TRANSFORM:
            source = <real *>batch.scratch_points.data
            request = make_hint_request(
                context, APPLY_TRANSFORM, index, 0, slice_first_rows(&batch.points, count),
                slice_first_rows(&batch.scratch_points, count),
            )
            if not invoke_callback(context.callback, &request):
                return make_stopped()
        for i in range(count):
            if sample_index(words[i], choice_count) == index:
                memcpy(out + i * stride, source + i * stride, width * sizeof(real))
                shift_or_scale(transform, words[count + i], out + i * stride)
    for i in range(count if hint.group_size else 0):
        if sample_index(words[i], choice_count) == choice_count - 1:
            element = context.group_element
            if element < 0:
                element = sample_index(words[count + i], hint.group_size)
            apply_permutation(
                hint.group + element * width, width, points + i * stride, out + i * stride
            )
    return make_success()


cdef inline Status perturb_points(
    const SamplingContext *context, Batch *batch, real *points
) noexcept nogil:
    cdef Perturbation perturbation = context.hint.traits.perturbation
    if perturbation == FORWARD_STEP and batch.has_implicit_pairs:
        sample_implicit_steps(context, batch, points)
    elif perturbation in (FORWARD_STEP, CENTRAL_STEP):
        sample_column_steps(context, batch, points)
    elif perturbation == REFLECTION and not context.hint.group_size:
        negate_points(context, batch, points)
    elif perturbation in (REFLECTION, TRANSFORMATION):
        return transform_points(context, batch, points)
    else:
        return make_invalid("kind has several points per example, but no perturbation")
    return make_success()
