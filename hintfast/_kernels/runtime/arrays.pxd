# cython: cdivision=True
"""Access to arrays whose element type, float or double, is known only at run time."""

from hintfast._kernels.simd.primitives cimport CACHE_LINE, Matrix


cdef inline Py_ssize_t get_padded_stride(Py_ssize_t width, Py_ssize_t element_size) noexcept nogil:
    """Round `width` up to whole cache lines. A multiple of 8 lines gets one more, so that the
    elements of a column do not map to the same few cache sets."""
    cdef Py_ssize_t line_count = (width * element_size + CACHE_LINE - 1) // CACHE_LINE
    line_count += line_count % 8 == 0
    return line_count * (CACHE_LINE // 4 if element_size == 4 else CACHE_LINE // 8)


cdef inline void *get_address(
    const void *array, Py_ssize_t index, Py_ssize_t element_size
) noexcept nogil:
    return <char *>array + index * element_size


cdef inline Matrix slice_rows(
    const Matrix *matrix, Py_ssize_t start_row, Py_ssize_t row_count, Py_ssize_t element_size
) noexcept nogil:
    """Return a view of consecutive rows."""
    return Matrix(
        get_address(matrix.data, start_row * matrix.stride, element_size), row_count, matrix.width,
        matrix.stride,
    )


cdef inline Matrix slice_first_rows(const Matrix *matrix, Py_ssize_t row_count) noexcept nogil:
    """Return a view of the first rows. It copies field by field: assigning a struct whose fields
    were just written would cause a store-forwarding stall."""
    return Matrix(matrix.data, row_count, matrix.width, matrix.stride)


cdef inline double read_element(
    const void *array, Py_ssize_t index, Py_ssize_t element_size
) noexcept nogil:
    return (<const float *>array)[index] if element_size == 4 else (<const double *>array)[index]


cdef inline void write_element(
    void *array, Py_ssize_t index, Py_ssize_t element_size, double value
) noexcept nogil:
    if element_size == 4:
        (<float *>array)[index] = <float>value
    else:
        (<double *>array)[index] = value
