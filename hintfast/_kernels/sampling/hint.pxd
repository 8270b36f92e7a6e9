# cython: cdivision=True
"""A registered hint: a validated copy of its specification, and the values derived from it."""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from hintfast._kernels.network.links cimport is_probability_link
from hintfast._kernels.network.network cimport SOFTMAX, Network, is_plain_mlp
from hintfast._kernels.objectives.kinds cimport (
    CLASS_TARGETS, FORWARD_STEP, IS_LOSS, OUTPUT_SUM, REFLECTION, TRANSFORMATION, USES_CALLBACK,
    ObjectiveTraits, get_softmax_variant, get_traits,
)
from hintfast._kernels.runtime.arena cimport (
    Arena, arena_allocate, arena_copy, commit_arena, make_arena,
)
from hintfast._kernels.runtime.status cimport Status, make_invalid, make_no_memory, make_success
from hintfast._kernels.runtime.table cimport Table
from hintfast._kernels.sampling.column_statistics cimport (
    ColumnStatistics, compute_column_statistics,
)
from hintfast._kernels.sampling.hint_spec cimport (
    CUSTOM_SAMPLER, CUSTOM_TRANSFORM, EXPLICIT_ROWS, HintSpec, Transform, check_hint_spec,
)
from hintfast._kernels.sampling.permutation_group cimport (
    MAX_GROUP_SIZE, enumerate_group, randomize_truncated_group,
)


cdef struct Hint:
    HintSpec spec
    ObjectiveTraits traits
    void *allocation
    Py_ssize_t row_count  # of `points`, counting only rows in the subset with a positive weight
    Py_ssize_t output_count  # the error is a mean over this many outputs
    double mean_sample_weight
    int32_t *group  # the permutations to sample from, without the identity
    Py_ssize_t group_size
    bint has_implicit_pairs  # the two points of an example share the first layer's product
    ColumnStatistics *statistics  # of `points`, computed on first use
    bint has_statistics


cdef inline bint is_loss(const Hint *hint) noexcept nogil:
    return hint.traits.flags & IS_LOSS != 0


cdef inline bint invokes_callback(const Hint *hint) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(hint.spec.transform_count):
        if hint.spec.transforms[i].kind == CUSTOM_TRANSFORM:
            return True
    return hint.traits.flags & USES_CALLBACK != 0 or hint.spec.source == CUSTOM_SAMPLER


cdef inline const ColumnStatistics *get_statistics(
    Hint *hint, Py_ssize_t input_count
) noexcept nogil:
    if not hint.has_statistics:
        compute_column_statistics(
            hint.statistics, &hint.spec.points, input_count, hint.spec.subset, hint.row_count
        )
        hint.has_statistics = True
    return hint.statistics


cdef inline Py_ssize_t count_subset_rows(const HintSpec *spec) noexcept nogil:
    return spec.subset_size if spec.subset else spec.points.row_count


cdef inline Py_ssize_t find_weighted_rows(
    const HintSpec *spec, int64_t *row_indices, double *mean_weight
) noexcept nogil:
    """Return the number of rows with a positive sample weight, or 0 if any weight is invalid.
    Also list those rows, unless row_indices is NULL."""
    cdef Py_ssize_t i, row, row_count = 0
    cdef double total = 0
    for i in range(count_subset_rows(spec)):
        row = spec.subset[i] if spec.subset else i
        if not spec.sample_weights[row] >= 0:
            return 0
        if spec.sample_weights[row] > 0:
            if row_indices:
                row_indices[row_count] = row
            total += spec.sample_weights[row]
            row_count += 1
    mean_weight[0] = total / max(row_count, 1)
    return row_count if isfinite(total) else 0


cdef inline const Transform *copy_transforms(Arena *arena, const HintSpec *spec) noexcept nogil:
    cdef Transform *transforms = <Transform *>arena_copy(
        arena, spec.transforms, spec.transform_count, sizeof(Transform)
    )
    cdef void *columns
    cdef Py_ssize_t i
    for i in range(spec.transform_count):
        columns = arena_copy(arena, transforms[i].columns, transforms[i].column_count, 4)
        if arena.base:
            transforms[i].columns = <int32_t *>columns
    return transforms


cdef inline void allocate_hint_buffers(
    Hint *hint, Arena *arena, const HintSpec *spec, const Network *network
) noexcept nogil:
    """Copy the arrays of `spec` into the arena, and point hint.spec at the copies."""
    cdef HintSpec *copy = &hint.spec
    cdef Py_ssize_t i, input_count = network.input_count, output_count = network.output_count
    cdef double *output_sums
    copy.jitter = <double *>arena_copy(arena, spec.jitter, input_count, sizeof(double))
    copy.box_low = <double *>arena_copy(arena, spec.box_low, input_count, sizeof(double))
    copy.box_high = <double *>arena_copy(arena, spec.box_high, input_count, sizeof(double))
    copy.outputs = <uint8_t *>arena_copy(arena, spec.outputs, output_count, 1)
    copy.columns = <int32_t *>arena_copy(arena, spec.columns, spec.column_count, 4)
    copy.symmetries = <int32_t *>arena_copy(
        arena, spec.symmetries, spec.symmetry_count * input_count, 4
    )
    copy.transforms = copy_transforms(arena, spec)
    for i in range(2):
        if not spec.references[i].stride:
            copy.references[i].data = arena_copy(
                arena, spec.references[i].data, output_count, spec.references[i].element_size
            )
    if hint.traits.reference == OUTPUT_SUM and not spec.references[0].data:
        output_sums = <double *>arena_allocate(arena, output_count, sizeof(double))
        copy.references[0] = Table(output_sums, 1, 0, sizeof(double))
        for i in range(output_count if output_sums else 0):
            output_sums[i] = is_probability_link(network.link)
    if hint.row_count < count_subset_rows(spec):  # a weight of 0 is equivalent to omitting the row
        copy.subset = <int64_t *>arena_allocate(arena, hint.row_count, sizeof(int64_t))
        find_weighted_rows(spec, <int64_t *>copy.subset, &hint.mean_sample_weight)
    if hint.traits.perturbation == TRANSFORMATION and spec.symmetry_count:
        hint.group = <int32_t *>arena_allocate(arena, (MAX_GROUP_SIZE + 1) * input_count, 4)
    hint.statistics = <ColumnStatistics *>arena_allocate(
        arena, input_count, sizeof(ColumnStatistics)
    )


cdef inline void build_group(Hint *hint, Py_ssize_t input_count) noexcept nogil:
    if hint.traits.perturbation == REFLECTION:
        hint.group, hint.group_size = <int32_t *>hint.spec.symmetries, hint.spec.symmetry_count
    elif hint.group:
        hint.group_size = enumerate_group(
            hint.spec.symmetries, hint.spec.symmetry_count, input_count, hint.group
        )
        if hint.group_size > MAX_GROUP_SIZE:
            hint.group_size = MAX_GROUP_SIZE
            randomize_truncated_group(hint.group, input_count)
        if hint.group_size > 1:  # drop the identity
            hint.group += input_count
            hint.group_size -= 1


cdef inline bint supports_implicit_pairs(const Hint *hint, const Network *network) noexcept nogil:
    """Return whether the second point differs in one column or is the negation of the first."""
    return is_plain_mlp(network) and network.depth > 1 and not hint.spec.partners.data and (
        hint.traits.perturbation == FORWARD_STEP
        or hint.traits.perturbation == REFLECTION and not hint.spec.symmetry_count
    )


cdef inline Status create_hint(
    Hint *hint, const HintSpec *spec, const Network *network
) noexcept nogil:
    """Validate and copy `spec`. After a failure there is nothing to free."""
    cdef Py_ssize_t k
    memset(hint, 0, sizeof(Hint))
    hint.spec = spec[0]
    if network.link == SOFTMAX:
        hint.spec.kind = get_softmax_variant(spec.kind)
    hint.traits = get_traits(hint.spec.kind)
    cdef Status status = check_hint_spec(spec, &hint.traits, network)
    if status.code:
        return status
    hint.row_count = count_subset_rows(spec)
    if spec.sample_weights:
        hint.row_count = find_weighted_rows(spec, NULL, &hint.mean_sample_weight)
    if spec.source == EXPLICIT_ROWS and not 1 <= hint.row_count <= 0xFFFFFFFFLL:
        return make_invalid("sample_weights must be finite, not negative, and not all zero")
    for k in range(network.output_count):
        hint.output_count += not spec.outputs or spec.outputs[k] != 0
    if not hint.output_count:
        return make_invalid("outputs must select at least one output")
    if hint.traits.reference == CLASS_TARGETS:  # the error is a sum over the classes
        hint.output_count = 1
    if not hint.traits.flags & USES_CALLBACK:
        hint.spec.points_per_example = hint.traits.points_per_example
    hint.has_implicit_pairs = supports_implicit_pairs(hint, network)

    cdef Arena arena = make_arena(NULL)
    allocate_hint_buffers(hint, &arena, spec, network)
    hint.allocation = commit_arena(&arena)
    if not hint.allocation:
        return make_no_memory()
    allocate_hint_buffers(hint, &arena, spec, network)
    build_group(hint, network.input_count)
    return make_success()


cdef inline void free_hint(Hint *hint) noexcept nogil:
    free(hint.allocation)
    hint.allocation = NULL
