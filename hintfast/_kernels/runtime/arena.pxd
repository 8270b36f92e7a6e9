# cython: cdivision=True
"""A bump allocator that carves cache-aligned arrays out of one allocation.

A layout function runs twice: on an empty arena to measure the size, and again after commit_arena
to assign the pointers.
"""

from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc
from libc.string cimport memcpy

from hintfast._kernels.simd.primitives cimport CACHE_LINE, Matrix


cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define ARENA_HAS_REDZONES 1
    #else
    #define ARENA_HAS_REDZONES 0
    #define ASAN_POISON_MEMORY_REGION(start, byte_count) ((void)0)
    #define ASAN_UNPOISON_MEMORY_REGION(start, byte_count) ((void)0)
    #endif
    """
    const bint ARENA_HAS_REDZONES
    void poison_memory "ASAN_POISON_MEMORY_REGION"(void *start, size_t) noexcept nogil
    void unpoison_memory "ASAN_UNPOISON_MEMORY_REGION"(void *start, size_t) noexcept nogil


cdef struct Arena:
    char *base  # NULL while measuring
    size_t used_bytes


cdef inline Arena make_arena(void *allocation) noexcept nogil:
    """Return an empty arena aligned within `allocation`, or a measuring arena for NULL."""
    return Arena(<char *>((<uintptr_t>allocation + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE), 0)


cdef inline size_t get_allocation_size(const Arena *measured) noexcept nogil:
    """Return the measured bytes, plus alignment at the start and tail padding at the end."""
    return measured.used_bytes + 3 * CACHE_LINE


cdef inline void *commit_arena(Arena *arena) noexcept nogil:
    """Back a measured arena with zeroed memory. Return the allocation to free, or NULL."""
    cdef void *allocation = calloc(get_allocation_size(arena), 1)
    arena[0] = make_arena(allocation)
    return allocation


cdef inline void *arena_allocate(Arena *arena, size_t count, size_t element_size) noexcept nogil:
    """Return an array of `count` elements, or NULL while measuring."""
    cdef void *start = arena.base + arena.used_bytes if arena.base else NULL
    arena.used_bytes += (count * element_size + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
    if ARENA_HAS_REDZONES:  # one readable line of tail padding, then one poisoned line
        arena.used_bytes += 2 * CACHE_LINE
        if start:
            unpoison_memory(start, count * element_size + CACHE_LINE)
            poison_memory(<char *>start + count * element_size + CACHE_LINE, CACHE_LINE)
    return start


cdef inline void *arena_copy(
    Arena *arena, const void *values, size_t count, size_t element_size
) noexcept nogil:
    """Return a copy of `values`, or `values` itself if it is NULL or the arena is measuring."""
    if not values:
        return NULL
    cdef void *start = arena_allocate(arena, count, element_size)
    return memcpy(start, values, count * element_size) if start else <void *>values


cdef inline Matrix arena_allocate_matrix(
    Arena *arena, Py_ssize_t row_count, Py_ssize_t width, Py_ssize_t stride, Py_ssize_t element_size
) noexcept nogil:
    return Matrix(arena_allocate(arena, row_count * stride, element_size), row_count, width, stride)
