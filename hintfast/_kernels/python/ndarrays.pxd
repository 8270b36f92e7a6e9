"""Validated conversion between NumPy arrays and the pointers that the kernels take."""

cimport numpy as cnp
from libc.string cimport memcpy

from hintfast._kernels.runtime.arrays cimport get_address
from hintfast._kernels.runtime.table cimport MAX_TABLE_STRIDE, Table
from hintfast._kernels.simd.primitives cimport Matrix


cdef inline int get_type_number(Py_ssize_t element_size) noexcept:
    return cnp.NPY_FLOAT32 if element_size == 4 else cnp.NPY_FLOAT64


cdef inline bint is_float_array(object values) noexcept:
    """Return whether `values` is an aligned, native float32 or float64 ndarray. A subclass is not,
    because it may carry a mask."""
    return (
        cnp.PyArray_CheckExact(values) and cnp.PyArray_ISBEHAVED_RO(values)
        and cnp.PyArray_TYPE(values) in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64)
    )


cdef inline bint has_table_layout(object values) noexcept:
    """Return whether `values` is a float matrix that the kernels can read without copying."""
    if not is_float_array(values) or cnp.PyArray_NDIM(values) != 2:
        return False
    if cnp.PyArray_IS_C_CONTIGUOUS(values):
        return True
    cdef Py_ssize_t element_size = cnp.PyArray_ITEMSIZE(values)
    cdef Py_ssize_t row_bytes = cnp.PyArray_STRIDE(values, 0)
    return (
        cnp.PyArray_STRIDE(values, 1) == element_size and row_bytes % element_size == 0
        and cnp.PyArray_DIM(values, 1) <= row_bytes // element_size <= MAX_TABLE_STRIDE
    )


cdef inline Table view_as_table(object values) noexcept:
    """`values` must satisfy has_table_layout."""
    cdef Py_ssize_t element_size = cnp.PyArray_ITEMSIZE(values), stride = cnp.PyArray_DIM(values, 1)
    if not cnp.PyArray_IS_C_CONTIGUOUS(values):
        stride = cnp.PyArray_STRIDE(values, 0) // element_size
    return Table(cnp.PyArray_DATA(values), cnp.PyArray_DIM(values, 0), stride, element_size)


cdef inline Table retain_table(object values, Py_ssize_t width, list references) except *:
    """Return a view of a float matrix, or an absent table for None. An unaligned or strided array
    is copied. The array that the result points into is appended to `references`."""
    if values is None:
        return Table(NULL, 0, 0, 0)
    if not has_table_layout(values):
        values = cnp.PyArray_FROM_OF(values, cnp.NPY_ARRAY_ENSUREARRAY)
    if not has_table_layout(values):
        values = values.astype(values.dtype.newbyteorder("="), order="C")
    if not has_table_layout(values) or cnp.PyArray_DIM(values, 1) != width:
        raise ValueError(
            f"Expected a float matrix with {width} columns, got {values.dtype} {values.shape}."
        )
    references.append(values)
    return view_as_table(values)


cdef inline void *retain_data(
    object values, int type_number, Py_ssize_t count, list references
) except? NULL:
    """Return the data of an array of `count` elements, or NULL for None. An unaligned or strided
    array is copied. The array that the result points into is appended to `references`."""
    if values is None:
        return NULL
    values = cnp.PyArray_FROM_OTF(values, type_number, cnp.NPY_ARRAY_IN_ARRAY)
    if cnp.PyArray_SIZE(values) != count:
        raise ValueError(f"Expected an array of {count} elements, got shape {values.shape}.")
    references.append(values)
    return cnp.PyArray_DATA(values)


cdef inline Py_ssize_t get_length(object values) except -1:
    return 0 if values is None else len(values)


cdef inline object copy_to_ndarray(const Matrix *matrix, Py_ssize_t element_size):
    cdef cnp.npy_intp[2] shape = [matrix.row_count, matrix.width]
    cdef Py_ssize_t row, row_bytes = matrix.width * element_size
    array = cnp.PyArray_EMPTY(2, shape, get_type_number(element_size), 0)
    for row in range(matrix.row_count):
        memcpy(
            get_address(cnp.PyArray_DATA(array), row, row_bytes),
            get_address(matrix.data, row * matrix.stride, element_size), row_bytes,
        )
    return array


cdef inline object cast_to_contiguous(object values, Py_ssize_t element_size):
    return cnp.PyArray_FROM_OTF(
        values, get_type_number(element_size), cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    )


cdef inline int copy_from_ndarray(
    object values, const Matrix *matrix, Py_ssize_t element_size
) except -1:
    cdef Py_ssize_t row, row_bytes = matrix.width * element_size
    values = cast_to_contiguous(values, element_size)
    if cnp.PyArray_SIZE(values) != matrix.row_count * matrix.width:
        raise ValueError(
            f"Expected an array of shape {(matrix.row_count, matrix.width)}, got {values.shape}."
        )
    for row in range(matrix.row_count):
        memcpy(
            get_address(matrix.data, row * matrix.stride, element_size),
            get_address(cnp.PyArray_DATA(values), row, row_bytes), row_bytes,
        )
    return 0
