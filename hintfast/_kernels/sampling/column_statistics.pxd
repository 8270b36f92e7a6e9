# cython: cdivision=True
"""The range and standard deviation of each column of a table, ignoring NaN."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t

from hintfast._kernels.runtime.real cimport real
from hintfast._kernels.runtime.table cimport Table


cdef struct ColumnStatistics:
    double minimum, maximum, count
    # The sums are of x - shift, which avoids cancellation in a column with a large mean.
    double shift, sum, sum_of_squares


cdef inline ColumnStatistics make_empty_statistics() noexcept nogil:
    return ColumnStatistics(INFINITY, -INFINITY, 0, 0, 0, 0)


cdef inline void accumulate_row(
    ColumnStatistics *statistics, const real *row, Py_ssize_t width
) noexcept nogil:
    cdef ColumnStatistics *column
    cdef Py_ssize_t j
    cdef double x
    for j in range(width):
        x, column = row[j], &statistics[j]
        if x == x:
            if column.count == 0:
                column.shift = x
            column.minimum, column.maximum = min(column.minimum, x), max(column.maximum, x)
            x -= column.shift
            column.count += 1
            column.sum += x
            column.sum_of_squares += x * x


cdef inline void compute_column_statistics(
    ColumnStatistics *statistics, const Table *table, Py_ssize_t width, const int64_t *subset,
    Py_ssize_t row_count,
) noexcept nogil:
    """Use the rows that `subset` lists, or the first row_count rows if it is NULL."""
    cdef Py_ssize_t i, offset
    for i in range(width):
        statistics[i] = make_empty_statistics()
    for i in range(row_count):
        offset = (subset[i] if subset else i) * table.stride
        if table.element_size == 4:
            accumulate_row(statistics, <const float *>table.data + offset, width)
        else:
            accumulate_row(statistics, <const double *>table.data + offset, width)


cdef inline void merge_statistics(
    ColumnStatistics *target, const ColumnStatistics *source
) noexcept nogil:
    if target.count == 0:
        target.shift = source.shift
    cdef double offset = source.shift - target.shift
    target.minimum = min(target.minimum, source.minimum)
    target.maximum = max(target.maximum, source.maximum)
    target.count += source.count
    target.sum_of_squares += (
        source.sum_of_squares + offset * (2 * source.sum + source.count * offset)
    )
    target.sum += source.sum + source.count * offset


cdef inline double compute_standard_deviation(const ColumnStatistics *column) noexcept nogil:
    cdef double count = max(column.count, 1.0), mean = column.sum / count
    return sqrt(max(column.sum_of_squares / count - mean * mean, 0.0))
