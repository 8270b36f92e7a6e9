# cython: cdivision=True
"""Conversion of an hf_hint to a HintSpec. It validates only what check_hint_spec cannot see."""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t
from libc.string cimport memset

from hintfast cimport c_api
from hintfast._kernels.network.network cimport Network
from hintfast._kernels.objectives.kinds cimport (
    BOUNDS, OBJECTIVE_KIND_COUNT, REFLECTION, TRANSFORMATION, USES_CALLBACK, ObjectiveKind,
    ObjectiveTraits, get_traits, has_column_steps, has_targets,
)
from hintfast._kernels.runtime.arena cimport Arena, arena_allocate
from hintfast._kernels.runtime.status cimport Status, make_invalid, make_success
from hintfast._kernels.runtime.table cimport Table
from hintfast._kernels.sampling.hint_spec cimport (
    AROUND_DATA, CUSTOM_SAMPLER, CUSTOM_TRANSFORM, DATA_ROWS, EXPLICIT_ROWS, MAX_TRANSFORMS, SCALE,
    SHIFT, UNIFORM_IN_BOX, HintSpec, PointSource, Transform,
)
from hintfast._kernels.sampling.permutation_group cimport get_column_index
from hintfast.c_api cimport hf_hint, hf_hint_kind, hf_table, hf_transform


cdef struct ConversionBuffers:
    # The HintSpec points into these until create_hint has copied it.
    Transform *transforms
    double *bounds[2]
    uint8_t *is_column_used


cdef inline void allocate_conversion_buffers(
    ConversionBuffers *buffers, Arena *arena, const hf_hint *hint, const Network *network
) noexcept nogil:
    buffers.transforms = <Transform *>arena_allocate(arena, hint.transform_count, sizeof(Transform))
    buffers.bounds[0] = <double *>arena_allocate(arena, network.output_count, sizeof(double))
    buffers.bounds[1] = <double *>arena_allocate(arena, network.output_count, sizeof(double))
    buffers.is_column_used = <uint8_t *>arena_allocate(arena, network.input_count, 1)


cdef inline ObjectiveKind find_objective_kind(hf_hint_kind c_kind) noexcept nogil:
    """Return OBJECTIVE_KIND_COUNT, which has no traits, if c_kind is unknown."""
    cdef int kind
    for kind in range(<int>OBJECTIVE_KIND_COUNT):
        if <int>c_kind != 0 and get_traits(<ObjectiveKind>kind).c_kind == <int>c_kind:
            return <ObjectiveKind>kind
    return OBJECTIVE_KIND_COUNT


cdef inline bint is_absent_or_has_width(const hf_table *table, size_t width) noexcept nogil:
    if not table.data:
        return not table.rows
    return table.columns == width and table.stride >= width


cdef inline Status check_unused_fields(
    const hf_hint *hint, const ObjectiveTraits *traits
) noexcept nogil:
    """Reject a field that the kind would ignore, since the caller expects it to have an effect."""
    cdef bint has_transforms = hint.symmetry_count or hint.transform_count
    cdef bint has_scalar_bounds = hint.low != -INFINITY or hint.high != INFINITY
    if hint.targets.data and not has_targets(traits):
        return make_invalid("targets apply only to examples")
    if (has_scalar_bounds or hint.lows.data or hint.highs.data) and traits.reference != BOUNDS:
        return make_invalid("bounds apply only to HF_APPROXIMATION; start from hf_default_hint")
    if hint.column_count and not has_column_steps(traits):
        return make_invalid("columns apply only to HF_MONOTONICITY and HF_CONVEXITY")
    if has_transforms and traits.perturbation not in (REFLECTION, TRANSFORMATION):
        return make_invalid("symmetries and transforms apply only to HF_ODDNESS and HF_INVARIANCE")
    if hint.partners.data != NULL and (has_transforms or hint.column_count > 0):
        return make_invalid("partners cannot be combined with columns, symmetries or transforms")
    if hint.error and not traits.flags & USES_CALLBACK:
        return make_invalid("the callback error applies only to HF_OWN_HINT")
    return make_success()


cdef inline Status check_c_transforms(const hf_hint *hint, size_t input_count) noexcept nogil:
    cdef size_t i
    if max(hint.symmetry_count, hint.transform_count) > MAX_TRANSFORMS:
        return make_invalid("symmetry_count and transform_count must be at most 65,535")
    if hint.symmetry_count and not hint.symmetries or hint.transform_count and not hint.transforms:
        return make_invalid("symmetries or transforms is NULL, but its count is not 0")
    for i in range(hint.transform_count):
        if not <size_t>hint.transforms[i].kind <= <size_t>c_api.HF_OWN_TRANSFORM:
            return make_invalid("transforms include an unknown kind")
        if hint.transforms[i].kind == c_api.HF_OWN_TRANSFORM:
            if not hint.transform:
                return make_invalid("HF_OWN_TRANSFORM requires the callback transform")
        elif not 1 <= hint.transforms[i].column_count <= input_count:
            return make_invalid("column_count of a transform must be 1 to the number of inputs")
    return make_success()


cdef inline Status check_c_hint(const hf_hint *hint, const Network *network) noexcept nogil:
    cdef size_t input_count = network.input_count, output_count = network.output_count
    cdef ObjectiveTraits traits = get_traits(find_objective_kind(hint.kind))
    if not traits.name:
        return make_invalid("kind is unknown; start from hf_default_hint")
    if hint.weight == 0 and hint.points_per_example == 0:  # most likely a zero-initialized struct
        return make_invalid("weight and points_per_example are both 0; start from hf_default_hint")
    if not (
        is_absent_or_has_width(&hint.points, input_count)
        and is_absent_or_has_width(&hint.partners, input_count)
    ):
        return make_invalid("points and partners need data, with one column for each input")
    if not (
        is_absent_or_has_width(&hint.targets, output_count)
        and is_absent_or_has_width(&hint.lows, output_count)
        and is_absent_or_has_width(&hint.highs, output_count)
    ):
        return make_invalid("targets, lows and highs need data, with one column for each output")
    if (hint.box_low or hint.box_high) and (hint.points.data or hint.sample):
        return make_invalid("box_low and box_high cannot be combined with points or sample")
    if traits.flags & USES_CALLBACK and not (hint.sample and hint.error):
        return make_invalid("HF_OWN_HINT requires the callbacks sample and error")
    if hint.column_count > input_count:
        return make_invalid("column_count must not exceed the number of inputs")
    cdef Status status = check_c_transforms(hint, input_count)
    return status if status.code else check_unused_fields(hint, &traits)


cdef inline Status check_permutations(
    const hf_hint *hint, size_t input_count, uint8_t *is_column_used
) noexcept nogil:
    cdef size_t i, j, column
    for i in range(hint.symmetry_count):
        memset(is_column_used, 0, input_count)
        for j in range(input_count):
            column = get_column_index(hint.symmetries[i * input_count + j])
            if column >= input_count or is_column_used[column]:
                return make_invalid("symmetries must each list every column once")
            is_column_used[column] = True
    return make_success()


cdef inline Table convert_table(const hf_table *table) noexcept nogil:
    if not table.data:
        return Table(NULL, 0, 0, 0)
    return Table(table.data, table.rows, table.stride, table.dtype)


cdef inline Table convert_bound(
    const hf_table *table, double scalar, double *buffer, Py_ssize_t output_count
) noexcept nogil:
    """Return the table if it is present, and otherwise the scalar broadcast to all rows."""
    cdef Py_ssize_t k
    for k in range(output_count):
        buffer[k] = scalar
    return convert_table(table) if table.data else Table(buffer, 1, 0, sizeof(double))


cdef inline PointSource infer_point_source(
    const hf_hint *hint, const ObjectiveTraits *traits
) noexcept nogil:
    if traits.flags & USES_CALLBACK:
        return AROUND_DATA  # unused, since the callback samples whole examples
    if hint.sample:
        return CUSTOM_SAMPLER
    if hint.points.data:
        return EXPLICIT_ROWS
    if hint.box_low or hint.box_high:
        return UNIFORM_IN_BOX
    return DATA_ROWS if hint.rows_only else AROUND_DATA


cdef inline Transform convert_transform(const hf_transform *transform) noexcept nogil:
    if transform.kind == c_api.HF_OWN_TRANSFORM:
        return Transform(CUSTOM_TRANSFORM, NULL, 0, 0, 0)
    return Transform(
        SHIFT if transform.kind == c_api.HF_SHIFT else SCALE, transform.columns,
        transform.column_count, transform.low, transform.high,
    )


cdef inline void convert_hint(
    HintSpec *spec, const hf_hint *hint, const Network *network, ConversionBuffers *buffers
) noexcept nogil:
    cdef Py_ssize_t output_count = network.output_count
    cdef size_t i
    memset(spec, 0, sizeof(HintSpec))
    spec.kind = find_objective_kind(hint.kind)
    cdef ObjectiveTraits traits = get_traits(spec.kind)
    spec.source = infer_point_source(hint, &traits)
    spec.weight, spec.outputs, spec.sample_weights = hint.weight, hint.outputs, hint.sample_weights
    spec.points, spec.partners = convert_table(&hint.points), convert_table(&hint.partners)
    spec.box_low, spec.box_high = hint.box_low, hint.box_high
    spec.columns, spec.column_count = hint.columns, hint.column_count
    spec.symmetries, spec.symmetry_count = hint.symmetries, hint.symmetry_count
    spec.transforms, spec.transform_count = buffers.transforms, hint.transform_count
    spec.points_per_example = hint.points_per_example
    for i in range(hint.transform_count):
        buffers.transforms[i] = convert_transform(&hint.transforms[i])
    if has_targets(&traits):
        spec.references[0] = convert_table(&hint.targets)
    elif traits.reference == BOUNDS:
        spec.references[0] = convert_bound(&hint.lows, hint.low, buffers.bounds[0], output_count)
        spec.references[1] = convert_bound(&hint.highs, hint.high, buffers.bounds[1], output_count)
