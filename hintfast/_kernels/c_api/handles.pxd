# cython: cdivision=True
"""The structs behind the opaque handles hf_network and hf_workspace."""

from libc.stdint cimport SIZE_MAX
from libc.stdlib cimport calloc, free

from hintfast._kernels.network.network cimport Network, free_network
from hintfast._kernels.runtime.status cimport Status, make_invalid, make_no_memory, make_success
from hintfast.c_api cimport hf_workspace


cdef extern from * nogil:
    enum:
        ACQUIRE_RELEASE "__ATOMIC_ACQ_REL"

    int atomic_add "__atomic_add_fetch"(int *counter, int amount, int memory_order)
    int atomic_exchange "__atomic_exchange_n"(int *flag, int value, int memory_order)


cdef struct NetworkHandle:
    Network network
    int reference_count  # the caller's handle, and each learner and workspace
    int is_locked


cdef struct WorkspaceHandle:
    NetworkHandle *network  # NULL in the workspace of a committee
    Py_ssize_t thread_count
    size_t bytes_per_thread
    size_t max_rows  # the largest row count whose byte offsets cannot overflow
    void *buffer


cdef inline NetworkHandle *retain_network(NetworkHandle *handle) noexcept nogil:
    if handle:
        atomic_add(&handle.reference_count, 1, ACQUIRE_RELEASE)
    return handle


cdef inline void release_network(NetworkHandle *handle) noexcept nogil:
    if handle and not atomic_add(&handle.reference_count, -1, ACQUIRE_RELEASE):
        free_network(&handle.network)
        free(handle)


cdef inline bint try_lock_network(NetworkHandle *handle) noexcept nogil:
    return not atomic_exchange(&handle.is_locked, 1, ACQUIRE_RELEASE)


cdef inline void unlock_network(NetworkHandle *handle) noexcept nogil:
    atomic_exchange(&handle.is_locked, 0, ACQUIRE_RELEASE)


cdef inline Status create_workspace(
    NetworkHandle *network, Py_ssize_t thread_count, size_t bytes_per_thread, size_t row_width,
    hf_workspace **out,
) noexcept nogil:
    cdef WorkspaceHandle *handle = <WorkspaceHandle *>calloc(
        1, sizeof(WorkspaceHandle) + thread_count * bytes_per_thread
    )
    if not handle:
        return make_no_memory()
    handle[0] = WorkspaceHandle(
        network=retain_network(network), thread_count=thread_count,
        bytes_per_thread=bytes_per_thread, max_rows=SIZE_MAX // 1024 // row_width,
        buffer=handle + 1,
    )
    out[0] = <hf_workspace *>handle
    return make_success()


cdef inline Status check_workspace(
    const WorkspaceHandle *workspace, const NetworkHandle *network, size_t required_bytes,
    size_t row_count,
) noexcept nogil:
    if workspace.network != network or workspace.bytes_per_thread < required_bytes:
        return make_invalid("workspace was created for another model")
    if not 1 <= row_count <= workspace.max_rows:
        return make_invalid("rows must be at least 1, and small enough to fit in memory")
    return make_success()
