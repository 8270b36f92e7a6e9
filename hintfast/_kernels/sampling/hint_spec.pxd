# cython: cdivision=True
"""The specification of a hint that the Python and C bindings fill in, and its validation."""

from libc.math cimport INFINITY, fabs, isfinite, isinf
from libc.stdint cimport int32_t, int64_t, uint8_t

from hintfast._kernels.network.links cimport is_probability_link
from hintfast._kernels.network.network cimport SOFTMAX, Network
from hintfast._kernels.objectives.kinds cimport (
    BOUNDS, CLASS_TARGETS, IS_LOSS, NEEDS_PROBABILITIES, OUTPUT_SUM, PROBABILITY_TARGETS,
    REAL_TARGETS, REFLECTION, SUPPORTS_HUBER, TRANSFORMATION, USES_CALLBACK, ObjectiveKind,
    ObjectiveTraits, has_column_steps, has_targets,
)
from hintfast._kernels.runtime.status cimport Status, make_invalid, make_success
from hintfast._kernels.runtime.table cimport Table, is_finite_table, is_valid_table, read_cell
from hintfast._kernels.sampling.permutation_group cimport are_valid_columns


cdef enum:
    MAX_POINTS_PER_EXAMPLE = 1024
    MAX_TRANSFORMS = 0xFFFF


cdef enum PointSource:
    # Where the first point of an example is sampled. "Data" are the rows of the learner's losses.
    AROUND_DATA
    DATA_ROWS
    EXPLICIT_ROWS  # the rows of `points`
    UNIFORM_IN_BOX
    CUSTOM_SAMPLER  # the callback; `points` is a typical sample, which sets the step sizes


cdef enum TransformKind:
    SHIFT
    SCALE
    CUSTOM_TRANSFORM


cdef struct Transform:
    # Shifts or scales all its columns by one amount, which is uniform in [low, high].
    TransformKind kind
    const int32_t *columns
    Py_ssize_t column_count
    double low, high


cdef struct HintSpec:
    # The caller keeps the tables, sample_weights and subset alive; create_hint copies all other
    # arrays. Unused fields are 0.
    ObjectiveKind kind
    PointSource source
    double weight  # scales the hint's steps
    Table points
    Table partners  # the second point for each row of `points`, in place of a perturbation
    # One column per output; see ReferenceKind. A stride of 0 broadcasts one row, which is copied.
    Table references[2]
    const double *sample_weights  # per row of `points`
    const int64_t *subset  # the indices of the rows of `points` to use
    Py_ssize_t subset_size
    # Data augmentation for losses, which applies only in training steps.
    double mixup_fraction  # of the examples in a batch
    const double *jitter  # per input: the half-width of uniform noise
    double huber_delta  # the gradient is that of the Huber loss; 0 disables it
    const double *box_low  # per input; NaN takes that bound from the data
    const double *box_high
    const uint8_t *outputs  # per output: whether the hint applies to it; NULL for all
    const int32_t *columns  # signed columns to step along; negative means decreasing or concave
    Py_ssize_t column_count
    const int32_t *symmetries  # signed permutations, concatenated
    Py_ssize_t symmetry_count
    const Transform *transforms
    Py_ssize_t transform_count
    Py_ssize_t points_per_example  # only a custom hint sets this


cdef inline bint steps_along_columns(
    const HintSpec *spec, const ObjectiveTraits *traits
) noexcept nogil:
    return has_column_steps(traits) and not spec.partners.data


cdef inline Status check_options(
    const HintSpec *spec, const ObjectiveTraits *traits, const Network *network
) noexcept nogil:
    if not traits.name:
        return make_invalid("kind is unknown")
    if not 0 <= spec.weight < INFINITY:
        return make_invalid("weight must be finite and not negative")
    if not 0 <= spec.mixup_fraction <= (1 if traits.flags & IS_LOSS else 0):
        return make_invalid("mixup_fraction must be between 0 and 1 for examples, and otherwise 0")
    if spec.huber_delta and not (spec.huber_delta > 0 and traits.flags & SUPPORTS_HUBER):
        return make_invalid("huber_delta must be positive, and requires loss='squared'")
    if traits.flags & NEEDS_PROBABILITIES and not is_probability_link(network.link):
        return make_invalid(
            "it needs probabilities, so the network's output must be a sigmoid or a softmax"
        )
    if traits.reference == CLASS_TARGETS and network.link != SOFTMAX:
        return make_invalid("it requires that the network's output is a softmax")
    if traits.reference == CLASS_TARGETS and spec.outputs:
        return make_invalid("outputs cannot be selected, since a softmax log loss uses all outputs")
    if traits.reference == OUTPUT_SUM and network.link == SOFTMAX and network.output_count > 2:
        return make_invalid(
            "oddness means p(Sx) = 1 - p(x), which three or more classes cannot all satisfy"
        )
    if traits.flags & USES_CALLBACK and not 1 <= spec.points_per_example <= MAX_POINTS_PER_EXAMPLE:
        return make_invalid("points_per_example must be 1 to 1,024")
    return make_success()


cdef inline Status check_box(const HintSpec *spec, Py_ssize_t input_count) noexcept nogil:
    cdef Py_ssize_t j
    if not spec.box_low or not spec.box_high:
        return make_invalid("box_low and box_high must both be set")
    for j in range(input_count):
        if isinf(spec.box_low[j]) or isinf(spec.box_high[j]):
            return make_invalid("box_low and box_high must not be infinite")
        if spec.box_low[j] > spec.box_high[j]:
            return make_invalid("box_low must not exceed box_high")
    return make_success()


cdef inline Status check_points(
    const HintSpec *spec, const ObjectiveTraits *traits, const Network *network
) noexcept nogil:
    cdef Py_ssize_t i, width = network.input_count
    cdef bint must_be_finite = not network.encoding.column_count
    if not <size_t>spec.source <= <size_t>CUSTOM_SAMPLER:
        return make_invalid("source is unknown")
    if spec.source != EXPLICIT_ROWS and (
        traits.flags & IS_LOSS or spec.partners.data or spec.subset or spec.sample_weights
    ):
        return make_invalid("points must be explicit rows for examples, pairs or sample weights")
    if spec.source == EXPLICIT_ROWS or spec.points.data or (
        spec.source == CUSTOM_SAMPLER and steps_along_columns(spec, traits)
    ):
        if not is_valid_table(&spec.points, width):
            return make_invalid("points must have 1 to 2^32 - 1 rows and one column for each input")
        if must_be_finite and not is_finite_table(&spec.points, width):
            return make_invalid("points must not contain NaN or infinity")
    if spec.partners.data:
        if traits.points_per_example != 2:
            return make_invalid("partners require a kind of hint that compares two points")
        if not is_valid_table(&spec.partners, width) or (
            spec.partners.row_count != spec.points.row_count
        ):
            return make_invalid("partners must have the same shape as points")
        if must_be_finite and not is_finite_table(&spec.partners, width):
            return make_invalid("partners must not contain NaN or infinity")
    for i in range(spec.subset_size if spec.subset else 0):
        if not 0 <= spec.subset[i] < spec.points.row_count:
            return make_invalid("subset must hold row indices of points")
    return check_box(spec, width) if spec.source == UNIFORM_IN_BOX else make_success()


cdef inline Status check_reference_row(
    const HintSpec *spec, const ObjectiveTraits *traits, Py_ssize_t row, Py_ssize_t output_count
) noexcept nogil:
    cdef Py_ssize_t k
    cdef double value, high, total = 0
    for k in range(output_count):
        value = read_cell(&spec.references[0], row, k)
        total += value
        if traits.reference == BOUNDS:
            high = read_cell(&spec.references[1], row, k)
            if not (value <= high and value < INFINITY and high > -INFINITY):
                return make_invalid("bounds must not be NaN, and must have low at most high")
        elif not 0 <= value <= 1:
            return make_invalid("targets must be between 0 and 1 for the log loss")
    if traits.reference == CLASS_TARGETS and fabs(total - 1) > 1e-4:
        return make_invalid("targets must sum to 1 in each row for the log loss on a softmax")
    return make_success()


cdef inline Status check_references(
    const HintSpec *spec, const ObjectiveTraits *traits, const Network *network
) noexcept nogil:
    cdef const Table *table
    cdef Py_ssize_t i, row, width = network.output_count
    cdef bint is_per_row = spec.references[0].stride != 0 or spec.references[1].stride != 0
    cdef Status status
    for i in range(2):
        table = &spec.references[i]
        if not table.data:
            if traits.reference == BOUNDS or (i == 0 and has_targets(traits)):
                return make_invalid("targets or bounds are required")
        elif table.element_size not in (4, 8) or table.stride and not (
            spec.source == EXPLICIT_ROWS and is_valid_table(table, width)
            and table.row_count == spec.points.row_count
        ):
            return make_invalid("targets or bounds must have one row for each row of points")
    if traits.reference == REAL_TARGETS and not is_finite_table(&spec.references[0], width):
        return make_invalid("targets must not contain NaN or infinity")
    if traits.reference in (PROBABILITY_TARGETS, CLASS_TARGETS, BOUNDS):
        for row in range(spec.points.row_count if is_per_row else 1):
            status = check_reference_row(spec, traits, row, width)
            if status.code:
                return status
    return make_success()


cdef inline Status check_transforms(const HintSpec *spec, Py_ssize_t input_count) noexcept nogil:
    cdef const Transform *transform
    cdef Py_ssize_t i
    if not (
        0 <= spec.symmetry_count <= MAX_TRANSFORMS and 0 <= spec.transform_count <= MAX_TRANSFORMS
        and (spec.transforms or not spec.transform_count)
    ):
        return make_invalid("symmetry_count and transform_count must be at most 65,535")
    if not are_valid_columns(spec.symmetries, spec.symmetry_count * input_count, input_count):
        return make_invalid("symmetries must hold column indices below the number of inputs")
    for i in range(spec.transform_count):
        transform = &spec.transforms[i]
        if not <size_t>transform.kind <= <size_t>CUSTOM_TRANSFORM:
            return make_invalid("transforms include an unknown kind")
        if not are_valid_columns(transform.columns, transform.column_count, input_count):
            return make_invalid("transforms must hold column indices below the number of inputs")
        if not (isfinite(transform.high - transform.low) and transform.low <= transform.high):
            return make_invalid("transforms must have a finite range, with low at most high")
    return make_success()


cdef inline Status check_perturbation(
    const HintSpec *spec, const ObjectiveTraits *traits, Py_ssize_t input_count
) noexcept nogil:
    cdef Py_ssize_t i, j
    if not are_valid_columns(spec.columns, spec.column_count, input_count):
        return make_invalid("columns must hold column indices below the number of inputs")
    if steps_along_columns(spec, traits) and not spec.column_count:
        return make_invalid("columns must not be empty")
    for i in range(spec.column_count):
        if spec.columns[i] < 0:
            for j in range(spec.column_count):
                if spec.columns[j] == ~spec.columns[i]:
                    return make_invalid("columns must not list a column with both signs")
    if traits.perturbation == REFLECTION and (spec.symmetry_count > 1 or spec.transform_count):
        return make_invalid("oddness takes at most one symmetry and no transforms")
    if traits.perturbation == TRANSFORMATION and not (
        spec.partners.data or spec.symmetry_count or spec.transform_count
    ):
        return make_invalid("invariance requires symmetries, transforms or partners")
    return make_success()


cdef inline Status check_hint_spec(
    const HintSpec *spec, const ObjectiveTraits *traits, const Network *network
) noexcept nogil:
    cdef Status status = check_options(spec, traits, network)
    if not status.code:
        status = check_points(spec, traits, network)
    if not status.code:
        status = check_references(spec, traits, network)
    if not status.code:
        status = check_transforms(spec, network.input_count)
    if not status.code:
        status = check_perturbation(spec, traits, network.input_count)
    return status
