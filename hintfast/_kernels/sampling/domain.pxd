# cython: cdivision=True
"""The domain in which a hint's points are sampled, and the scale of its steps, per column."""

from libc.math cimport INFINITY, isnan, sqrt

from hintfast._kernels.network.network cimport Network
from hintfast._kernels.objectives.kinds cimport PLACEHOLDER, USES_CALLBACK
from hintfast._kernels.runtime.arena cimport Arena, arena_allocate
from hintfast._kernels.runtime.arrays cimport write_element
from hintfast._kernels.sampling.column_statistics cimport (
    ColumnStatistics, compute_standard_deviation,
)
from hintfast._kernels.sampling.hint cimport Hint
from hintfast._kernels.sampling.hint_spec cimport AROUND_DATA, DATA_ROWS, UNIFORM_IN_BOX, HintSpec


cdef struct UniformNoise:
    # The per-column arguments of simd.add_uniform_noise, in the dtype of the inputs.
    void *keep
    void *low
    void *span


cdef struct ColumnDomain:
    double low, high  # steps are clamped to this range
    double step_scale
    bint is_discrete


cdef struct Domain:
    UniformNoise box  # replaces a point by a uniform one
    UniformNoise jitter  # is added to a point
    ColumnDomain *columns


cdef inline bint depends_on_data(const Hint *hint, Py_ssize_t input_count) noexcept nogil:
    """Return whether the hint's points are derived, at least partly, from the losses' rows."""
    cdef const HintSpec *spec = &hint.spec
    cdef Py_ssize_t j
    if spec.kind == PLACEHOLDER or hint.traits.flags & USES_CALLBACK:
        return False
    for j in range(input_count if spec.source == UNIFORM_IN_BOX else 0):
        if isnan(spec.box_low[j]) or isnan(spec.box_high[j]):
            return True
    return spec.source in (AROUND_DATA, DATA_ROWS)


cdef inline UniformNoise allocate_noise(Arena *arena, const Network *network) noexcept nogil:
    cdef UniformNoise noise
    noise.keep = arena_allocate(arena, network.input_count, network.input_simd.element_size)
    noise.low = arena_allocate(arena, network.input_count, network.input_simd.element_size)
    noise.span = arena_allocate(arena, network.input_count, network.input_simd.element_size)
    return noise


cdef inline void allocate_domain(
    Domain *domain, Arena *arena, const Network *network
) noexcept nogil:
    domain.box = allocate_noise(arena, network)
    domain.jitter = allocate_noise(arena, network)
    domain.columns = <ColumnDomain *>arena_allocate(
        arena, network.input_count, sizeof(ColumnDomain)
    )


cdef inline void set_noise(
    UniformNoise *noise, Py_ssize_t j, Py_ssize_t element_size, bint keep, double low, double high
) noexcept nogil:
    write_element(noise.keep, j, element_size, keep)
    write_element(noise.low, j, element_size, low)
    write_element(noise.span, j, element_size, high - low)


cdef inline void set_column_domain(
    Domain *domain, const HintSpec *spec, const Network *network, Py_ssize_t j,
    const ColumnStatistics *statistics,
) noexcept nogil:
    cdef Py_ssize_t element_size = network.input_simd.element_size
    cdef ColumnDomain *column = &domain.columns[j]
    cdef double low, high, margin
    column.low, column.high = statistics.minimum, statistics.maximum
    column.step_scale = compute_standard_deviation(statistics)
    column.is_discrete = network.is_discrete != NULL and network.is_discrete[j]
    set_noise(&domain.box, j, element_size, True, 0, 0)
    set_noise(&domain.jitter, j, element_size, True, 0, 0)
    if spec.source == UNIFORM_IN_BOX and not (isnan(spec.box_low[j]) and isnan(spec.box_high[j])):
        low, high = spec.box_low[j], spec.box_high[j]
        column.low = min(statistics.minimum, high) if isnan(low) else low
        column.high = max(statistics.maximum, low) if isnan(high) else high
        column.step_scale = (column.high - column.low) / sqrt(12)  # the standard deviation
        set_noise(&domain.box, j, element_size, False, column.low, column.high)
    elif spec.source == AROUND_DATA and not column.is_discrete and statistics.count:
        margin = 0.1 * (column.high - column.low)
        set_noise(&domain.box, j, element_size, False, column.low - margin, column.high + margin)
        set_noise(
            &domain.jitter, j, element_size, True, -0.5 * column.step_scale, 0.5 * column.step_scale
        )
        column.low, column.high = -INFINITY, INFINITY
        if column.step_scale == 0:  # the hint also applies along a column that is constant
            column.step_scale = 1


cdef inline void set_jitter(
    Domain *domain, const double *half_widths, const Network *network
) noexcept nogil:
    cdef Py_ssize_t j, element_size = network.input_simd.element_size
    for j in range(network.input_count):
        set_noise(&domain.jitter, j, element_size, True, -half_widths[j], half_widths[j])


cdef inline double clamp_step(const ColumnDomain *column, double x, double step) noexcept nogil:
    """Return x + step, clamped to the column's range after extending that range to include x."""
    return min(max(x + step, min(column.low, x)), max(column.high, x))
