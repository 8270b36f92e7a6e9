# cython: cdivision=True
"""A read-only view of row-major data that the caller owns."""

from hintfast._kernels.runtime.arrays cimport get_address, read_element
from hintfast._kernels.simd.primitives cimport Matrix, SimdKernels, select_kernels


cdef enum:
    MAX_TABLE_STRIDE = 0x0FFFFFFF


cdef struct Table:
    const void *data  # NULL if the table is absent
    Py_ssize_t row_count, stride
    Py_ssize_t element_size  # 4 or 8 bytes, independent of the network's dtype


cdef inline bint is_valid_table(const Table *table, Py_ssize_t width) noexcept nogil:
    return (
        table.data != NULL and table.element_size in (4, 8) and 1 <= table.row_count <= 0xFFFFFFFFLL
        and width <= table.stride <= MAX_TABLE_STRIDE
    )


cdef inline double read_cell(const Table *table, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return read_element(table.data, row * table.stride + column, table.element_size)


cdef inline bint is_finite_matrix(const SimdKernels *simd, const Matrix *matrix) noexcept nogil:
    cdef Py_ssize_t row
    if matrix.stride == matrix.width:
        return simd.is_finite(matrix.data, matrix.row_count * matrix.width)
    for row in range(matrix.row_count):
        if not simd.is_finite(
            get_address(matrix.data, row * matrix.stride, simd.element_size), matrix.width
        ):
            return False
    return True


cdef inline bint is_finite_table(const Table *table, Py_ssize_t width) noexcept nogil:
    cdef Matrix matrix = Matrix(<void *>table.data, table.row_count, width, table.stride)
    return is_finite_matrix(select_kernels(table.element_size), &matrix)
