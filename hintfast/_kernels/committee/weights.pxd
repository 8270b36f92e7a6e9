# cython: cdivision=True
"""A committee's weights, packed for the SIMD primitives, and its predictions.

Unpacked weights have the shape members x (inputs + 1), with the bias last. Rows are contiguous
float64. Functions validate their arguments, and write the caller's weights only on success.
"""

from libc.math cimport fabs
from libc.stdint cimport uint32_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from hintfast._kernels.runtime.status cimport (
    Status, make_diverged, make_invalid, make_invalid_simd, make_no_memory, make_success,
)
from hintfast._kernels.simd.primitives cimport (
    CACHE_LINE, VOTE_ROWS, CommitteeLayout, LabeledBatch, SimdKernels, select_kernels,
)


cdef enum:
    MAX_COMMITTEE_WEIGHTS = 1 << 24
    COMMITTEE_CHUNK_ROWS = 1024  # rows that are shuffled or predicted at a time
    INDEX_PADDING = 3 * VOTE_ROWS  # further entries that LabeledBatch.row_indices must have


cdef struct PackedCommittee:
    const SimdKernels *simd
    CommitteeLayout layout
    Py_ssize_t packed_size  # the number of doubles in layout.weights
    double *extra_buffers  # further arrays of packed_size doubles, concatenated
    void *allocation


cdef inline double get_max_magnitude() noexcept nogil:
    """Return a bound on inputs and weights under which no score overflows."""
    return 1e150


cdef inline bint are_in_range(const double *values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef double is_valid = 1  # a double, and no early return, so that the loop vectorizes
    for i in range(count):
        is_valid = is_valid if fabs(values[i]) <= get_max_magnitude() else 0
    return is_valid != 0


cdef inline Status check_row_values(const double *x, Py_ssize_t count) noexcept nogil:
    if not are_in_range(x, count):
        return make_invalid("x must be finite and at most 1e150 in magnitude")
    return make_success()


cdef inline Status check_member_count(Py_ssize_t member_count) noexcept nogil:
    if member_count < 1 or member_count % 2 == 0:
        return make_invalid("members must be odd and positive")
    return make_success()


cdef inline double *get_weight_address(
    const PackedCommittee *committee, Py_ssize_t member, Py_ssize_t i
) noexcept nogil:
    """Return the address of the member's weight for input i, or of its bias if i is input_count."""
    cdef const CommitteeLayout *layout = &committee.layout
    cdef Py_ssize_t vector_lanes = committee.simd.lane_count, lane = 2 * member & (vector_lanes - 1)
    cdef Py_ssize_t slot = i if i < layout.input_count else layout.slot_count - 1
    return (
        layout.weights + (member - lane // 2) * layout.slot_count + slot // 2 * vector_lanes + lane
        + slot % 2
    )


cdef inline Py_ssize_t count_score_elements(const PackedCommittee *committee) noexcept nogil:
    return VOTE_ROWS // 2 * committee.layout.lane_count


cdef inline Status create_packed_committee(
    PackedCommittee *committee, Py_ssize_t member_count, Py_ssize_t input_count,
    const double *weights, Py_ssize_t extra_buffer_count,
) noexcept nogil:
    """Pack `weights`, or zeros if it is NULL. Free the committee regardless of the status."""
    cdef CommitteeLayout *layout = &committee.layout
    cdef Py_ssize_t member, i
    cdef Status status = check_member_count(member_count)
    memset(committee, 0, sizeof(PackedCommittee))
    committee.simd = select_kernels(sizeof(double))
    if committee.simd == NULL:
        return make_invalid_simd()
    if status.code:
        return status
    if not 1 <= input_count < MAX_COMMITTEE_WEIGHTS // member_count:
        return make_invalid("inputs must be at least 1, with at most 2^24 weights in all members")
    if weights and not are_in_range(weights, member_count * (input_count + 1)):
        return make_invalid("weights must be finite and at most 1e150 in magnitude")
    cdef Py_ssize_t vector_lanes = committee.simd.lane_count
    layout.member_count, layout.input_count = member_count, input_count
    layout.slot_count = input_count // 2 * 2 + 2
    layout.lane_count = (2 * member_count + vector_lanes - 1) // vector_lanes * vector_lanes
    committee.packed_size = layout.lane_count // 2 * layout.slot_count
    cdef Py_ssize_t score_count = count_score_elements(committee)
    cdef char *allocation = <char *>calloc(
        score_count + (1 + extra_buffer_count) * committee.packed_size + CACHE_LINE, sizeof(double)
    )
    if allocation == NULL:
        return make_no_memory()
    committee.allocation = allocation
    layout.scores = <double *>(allocation + -<uintptr_t>allocation % CACHE_LINE)
    layout.weights = layout.scores + score_count
    committee.extra_buffers = layout.weights + committee.packed_size
    for member in range(member_count if weights else 0):
        for i in range(input_count + 1):
            get_weight_address(committee, member, i)[0] = weights[member * (input_count + 1) + i]
    return status


cdef inline void free_packed_committee(PackedCommittee *committee) noexcept nogil:
    free(committee.allocation)
    committee.allocation = NULL


cdef inline void copy_packed_weights(
    const PackedCommittee *committee, double *target, const double *source
) noexcept nogil:
    memcpy(target, source, committee.packed_size * sizeof(double))


cdef inline bint has_diverged(const PackedCommittee *committee) noexcept nogil:
    return not are_in_range(committee.layout.weights, committee.packed_size)


cdef inline Status unpack_weights(const PackedCommittee *committee, double *weights) noexcept nogil:
    cdef Py_ssize_t member, i, width = committee.layout.input_count + 1
    if has_diverged(committee):
        return make_diverged()
    for member in range(committee.layout.member_count):
        for i in range(width):
            weights[member * width + i] = get_weight_address(committee, member, i)[0]
    return make_success()


cdef inline Status predict_votes(
    PackedCommittee *committee, const double *x, Py_ssize_t row_count, double *votes
) noexcept nogil:
    """Write the majority vote on each row. It is bitwise identical to the vote in training."""
    cdef uint32_t[COMMITTEE_CHUNK_ROWS + INDEX_PADDING] row_indices
    cdef LabeledBatch batch = LabeledBatch(x, NULL, &row_indices[0])
    cdef Py_ssize_t row, chunk_rows, input_count = committee.layout.input_count
    cdef Status status = make_success()
    while row_count > 0:
        chunk_rows = min(row_count, COMMITTEE_CHUNK_ROWS)
        for row in range(chunk_rows + INDEX_PADDING):
            row_indices[row] = <uint32_t>(row if row < chunk_rows else 0)
        status = check_row_values(batch.x, chunk_rows * input_count)
        if status.code:
            break
        committee.simd.predict_votes(&committee.layout, &batch, 0, chunk_rows, votes)
        batch.x += chunk_rows * input_count
        votes += chunk_rows
        row_count -= chunk_rows
    return status


cdef inline Py_ssize_t count_rows_for_cost(
    const PackedCommittee *committee, Py_ssize_t cost
) noexcept nogil:
    """Return the number of rows that take about `cost` multiply-adds, and at least 1."""
    return cost // (committee.packed_size + 128) + 1
