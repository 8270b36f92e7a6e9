# cython: cdivision=True
"""Signed permutations of columns, and the groups that they generate.

A signed column is an index c, or ~c for a negative sign. A signed permutation lists, for each
column of the result, the signed column that it is copied from.
"""

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from hintfast._kernels.runtime.random cimport derive_key, sample_index
from hintfast._kernels.runtime.real cimport real


cdef enum:
    MAX_GROUP_SIZE = 1024


cdef inline int32_t get_column_index(int32_t signed_column) noexcept nogil:
    return signed_column if signed_column >= 0 else ~signed_column


cdef inline int32_t get_column_sign(int32_t signed_column) noexcept nogil:
    return 1 | signed_column >> 31


cdef inline bint are_valid_columns(
    const int32_t *signed_columns, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i
    if count < 0 or (count and not signed_columns):
        return False
    for i in range(count):
        if get_column_index(signed_columns[i]) >= width:
            return False
    return True


cdef inline void apply_permutation(
    const int32_t *permutation, Py_ssize_t width, const real *row, real *out
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        out[j] = row[get_column_index(permutation[j])] * <real>get_column_sign(permutation[j])


cdef inline uint64_t compose_permutations(
    const int32_t *first, const int32_t *second, Py_ssize_t width, int32_t *out
) noexcept nogil:
    """Write the permutation that applies `first` and then `second`, and return its hash."""
    cdef uint64_t hash_value = 0
    cdef Py_ssize_t j
    for j in range(width):
        out[j] = first[second[j]] if second[j] >= 0 else ~first[~second[j]]
        hash_value = (hash_value + <uint32_t>out[j]) * 0x9E3779B97F4A7C15ULL
    return hash_value


cdef inline Py_ssize_t enumerate_group(
    const int32_t *generators, Py_ssize_t generator_count, Py_ssize_t width, int32_t *elements
) noexcept nogil:
    """List the generated group by breadth-first search from the identity, and return its size.
    `elements` holds MAX_GROUP_SIZE + 1 permutations; that size means the list was truncated."""
    cdef uint64_t hashes[MAX_GROUP_SIZE + 1]
    cdef Py_ssize_t group_size = 1, expanded_count = 0, generator, i
    cdef int32_t *candidate
    for i in range(width):
        elements[i] = <int32_t>i
    hashes[0] = compose_permutations(elements, elements, width, elements + width)
    while expanded_count < group_size:
        for generator in range(generator_count):
            candidate = elements + group_size * width
            hashes[group_size] = compose_permutations(
                elements + expanded_count * width, generators + generator * width, width, candidate
            )
            for i in range(group_size):
                if hashes[i] == hashes[group_size] and not memcmp(
                    elements + i * width, candidate, width * sizeof(int32_t)
                ):
                    break
            else:
                group_size += 1
                if group_size > MAX_GROUP_SIZE:
                    return group_size
        expanded_count += 1
    return group_size


cdef inline void randomize_truncated_group(int32_t *elements, Py_ssize_t width) noexcept nogil:
    """A truncated list holds only short products of the generators. Apply the product replacement
    algorithm to all but its first eighth, so that it samples the whole group."""
    cdef int32_t *scratch = elements + MAX_GROUP_SIZE * width
    cdef int32_t *target
    cdef Py_ssize_t iteration, other, fixed_count = MAX_GROUP_SIZE // 8
    for iteration in range(8 * MAX_GROUP_SIZE):
        target = elements + (fixed_count + iteration % (MAX_GROUP_SIZE - fixed_count)) * width
        other = sample_index(<uint32_t>derive_key(0, iteration), MAX_GROUP_SIZE)
        compose_permutations(target, elements + other * width, width, scratch)
        memcpy(target, scratch, width * sizeof(int32_t))
