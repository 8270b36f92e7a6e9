"""The result of every kernel that can fail. It is the hf_status that C callers receive.

A message about one argument starts with the name of its field, so that the Python bindings can
append the value.
"""

from hintfast.c_api cimport (
    HF_BUSY, HF_DIVERGED, HF_INVALID, HF_NO_MEMORY, HF_OK, HF_STOPPED, hf_status,
)

ctypedef hf_status Status


cdef inline Status make_success() noexcept nogil:
    return hf_status(HF_OK, -1, "success")


cdef inline Status make_invalid(const char *message) noexcept nogil:
    return hf_status(HF_INVALID, -1, message)


cdef inline Status make_invalid_simd() noexcept nogil:
    return make_invalid("HINTFAST_SIMD must be avx512, avx2, neon or baseline")


cdef inline Status make_null_pointer() noexcept nogil:
    return make_invalid("a required pointer is NULL")


cdef inline Status make_no_memory() noexcept nogil:
    return hf_status(HF_NO_MEMORY, -1, "memory allocation failed")


cdef inline Status make_diverged() noexcept nogil:
    return hf_status(
        HF_DIVERGED, -1, "training diverged; lower the learning rate or standardize the data"
    )


cdef inline Status make_stopped() noexcept nogil:
    return hf_status(HF_STOPPED, -1, "a callback stopped the call")


cdef inline Status make_busy() noexcept nogil:
    return hf_status(HF_BUSY, -1, "another call is using the network; wait until it returns")


cdef inline Status attach_hint_index(Status status, Py_ssize_t hint_index) noexcept nogil:
    """Record which hint caused a failure. A success is returned unchanged."""
    if status.code:
        status.hint = <int>hint_index
    return status
