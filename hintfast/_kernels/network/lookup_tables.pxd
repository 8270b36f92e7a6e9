# cython: cdivision=True
"""Partitioning of an encoding's features into dense features and piecewise-linear lookup tables.

At most one of a column's one-hot features is nonzero. Of its consecutive ramps, all but one are
saturated. A hat basis function is a ramp minus the next ramp, so at most two are nonzero. In each
case the weighted sum of the features is an interpolation between two rows of a table, at a cost
that does not depend on their number.
"""

from libc.math cimport fabs, floor
from libc.string cimport memcpy

from hintfast._kernels.runtime.arrays cimport get_address
from hintfast._kernels.simd.primitives cimport (
    DENSE_FEATURE, HAT_TABLE, ONE_HOT_TABLE, RAMP_TABLE, Encoding, Segment, is_embedding,
)


cdef enum:
    MIN_TABLE_FEATURES = 5  # for fewer features, the matrix product is faster


cdef inline int get_table_kind(
    const Encoding *encoding, Py_ssize_t column, Py_ssize_t f
) noexcept nogil:
    if encoding.is_one_hot[column]:
        return ONE_HOT_TABLE
    return HAT_TABLE if encoding.is_hat_basis and encoding.is_hat_basis[f] else RAMP_TABLE


cdef inline bint can_tabulate(const Encoding *encoding, Py_ssize_t f, int kind) noexcept nogil:
    """Return whether feature f is the indicator of an integer code, or a ramp of height 1."""
    if is_embedding(encoding, f) or encoding.missing[f] != 0:
        return False
    if kind == ONE_HOT_TABLE:
        return encoding.origin[f] == floor(encoding.origin[f])
    return (
        encoding.softness[f] == 0 and encoding.slope[f] > 0
        and fabs(encoding.high[f] - encoding.low[f] - 1) < 1e-12
    )


cdef inline bint continues_table(const Encoding *encoding, Py_ssize_t f, int kind) noexcept nogil:
    """Return whether f is the next code after f - 1, or a ramp that starts after f - 1 ends."""
    if kind == ONE_HOT_TABLE:
        return encoding.origin[f] - encoding.origin[f - 1] == 1
    return kind == HAT_TABLE or (
        (encoding.ramp_start[f] - encoding.origin[f - 1]) * encoding.slope[f - 1]
        > encoding.high[f - 1] - 1e-7
    )


cdef inline Segment find_segment(
    const Encoding *encoding, Py_ssize_t column, Py_ssize_t start
) noexcept nogil:
    """Return the longest table that begins at feature `start`, or else that feature as a dense one.
    Feature 0 is always dense, so that the lookup has a matrix product to add to."""
    cdef int kind = get_table_kind(encoding, column, start)
    cdef Py_ssize_t end = start, column_end = encoding.feature_offsets[column + 1]
    while start and end < column_end and can_tabulate(encoding, end, kind):
        if end > start and not (
            get_table_kind(encoding, column, end) == kind and continues_table(encoding, end, kind)
        ):
            break
        end += 1
    if end - start < (1 if kind == HAT_TABLE else <Py_ssize_t>MIN_TABLE_FEATURES):
        kind, end = DENSE_FEATURE, start + 1
    return Segment(
        kind=kind, column=column, start_feature=start, feature_count=end - start, offset=0
    )


cdef inline void partition_features(Encoding *encoding) noexcept nogil:
    """Fill the counts, and ramp_start and segments, which each have one entry per feature."""
    cdef Py_ssize_t column = 0, f, feature_count = encoding.feature_offsets[encoding.column_count]
    cdef Segment segment
    for f in range(feature_count):
        encoding.ramp_start[f] = encoding.origin[f] + encoding.low[f] / encoding.slope[f]
    encoding.segment_count = encoding.dense_count = encoding.table_count = f = 0
    encoding.table_row_count = 1
    while f < feature_count:
        while f >= encoding.feature_offsets[column + 1]:
            column += 1
        segment = find_segment(encoding, column, f)
        if segment.kind == DENSE_FEATURE:
            segment.offset = encoding.dense_count
            encoding.dense_count += 1
        else:
            segment.offset = encoding.table_row_count
            encoding.table_row_count += segment.feature_count + 1
            encoding.table_count += 1
        encoding.segments[encoding.segment_count] = segment
        encoding.segment_count += 1
        f += segment.feature_count


cdef inline void gather_dense_rows(
    const Encoding *encoding, const void *feature_rows, void *dense_rows, Py_ssize_t row_bytes
) noexcept nogil:
    """Copy the dense features' rows out of a matrix that has one row per feature."""
    cdef const Segment *segment
    cdef Py_ssize_t i
    for i in range(encoding.segment_count):
        segment = &encoding.segments[i]
        if segment.kind == DENSE_FEATURE:
            memcpy(
                get_address(dense_rows, segment.offset, row_bytes),
                get_address(feature_rows, segment.start_feature, row_bytes), row_bytes,
            )


cdef inline void scatter_dense_rows(
    const Encoding *encoding, void *feature_rows, const void *dense_rows, Py_ssize_t row_bytes
) noexcept nogil:
    """The inverse of gather_dense_rows."""
    cdef const Segment *segment
    cdef Py_ssize_t i
    for i in range(encoding.segment_count):
        segment = &encoding.segments[i]
        if segment.kind == DENSE_FEATURE:
            memcpy(
                get_address(feature_rows, segment.start_feature, row_bytes),
                get_address(dense_rows, segment.offset, row_bytes), row_bytes,
            )
