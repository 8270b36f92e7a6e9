# cython: cdivision=True
"""Counter-based random numbers: each is a hash of a key, independent of all previous draws."""

from libc.math cimport cos, log, sqrt
from libc.stdint cimport uint32_t, uint64_t


cdef inline uint64_t derive_key(uint64_t key, uint64_t index) noexcept nogil:
    """Return output `index` of the SplitMix64 stream seeded with `key` (Steele et al., 2014)."""
    key += (index + 1) * 0x9E3779B97F4A7C15ULL
    key = (key ^ (key >> 30)) * 0xBF58476D1CE4E5B9ULL
    key = (key ^ (key >> 27)) * 0x94D049BB133111EBULL
    return key ^ (key >> 31)


cdef inline double sample_uniform(uint64_t key) noexcept nogil:
    """Return a uniform number in [0, 1)."""
    return <double>(key >> 11) / 9007199254740992.0


cdef inline double sample_normal(uint64_t key) noexcept nogil:
    """Return a standard normal number, by the Box-Muller transform."""
    return sqrt(-2 * log(1 - sample_uniform(key))) * cos(
        6.283185307179586 * sample_uniform(derive_key(key, 0))
    )


cdef inline double sample_fraction(uint32_t random_word) noexcept nogil:
    """Return a uniform number in (0, 1)."""
    return (random_word + 0.5) / 4294967296.0


cdef inline Py_ssize_t sample_index(uint32_t random_word, Py_ssize_t count) noexcept nogil:
    """Return a uniform integer in [0, count), for count < 2**32."""
    return <Py_ssize_t>((<uint64_t>random_word * <uint32_t>count) >> 32)
