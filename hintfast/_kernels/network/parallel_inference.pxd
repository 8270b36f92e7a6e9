# cython: cdivision=True
"""Inference with the rows partitioned among threads, if there is enough work for each."""

from hintfast._kernels.network.inference cimport (
    JACOBIAN, ResultKind, get_result_width, run_inference,
)
from hintfast._kernels.network.network cimport MAX_THREADS, Network
from hintfast._kernels.runtime.arrays cimport get_address
from hintfast._kernels.runtime.status cimport Status, make_success
from hintfast._kernels.runtime.table cimport Table
from hintfast._kernels.runtime.thread_pool cimport (
    ThreadPool, thread_pool_create, thread_pool_destroy, thread_pool_run,
)


cdef enum:
    MIN_COST_PER_THREAD = 1 << 23  # multiply-adds


cdef struct InferenceJob:
    const Network *network
    Table table
    ResultKind kind
    void *out
    void *workspaces  # one per thread, concatenated
    size_t workspace_size  # bytes per thread


cdef struct ParallelInference:
    const InferenceJob *job
    Status statuses[MAX_THREADS]


cdef inline Py_ssize_t estimate_row_cost(const InferenceJob *job) noexcept nogil:
    """Return the approximate number of multiply-adds per row."""
    cdef const Network *network = job.network
    cdef Py_ssize_t cost = network.parameter_count * network.member_count * network.group_size
    return cost * network.output_count if job.kind == JACOBIAN else cost


cdef inline Py_ssize_t choose_thread_count(
    const InferenceJob *job, Py_ssize_t max_threads
) noexcept nogil:
    if max_threads == 1:
        return 1
    cdef double useful = <double>job.table.row_count * estimate_row_cost(job) / MIN_COST_PER_THREAD
    return max(1, <Py_ssize_t>min(useful, <double>min(max_threads, job.table.row_count)))


cdef inline void run_inference_task(
    void *argument, int thread_index, int thread_count
) noexcept nogil:
    cdef ParallelInference *shared = <ParallelInference *>argument
    cdef const InferenceJob *job = shared.job
    cdef Table table = job.table
    cdef Py_ssize_t start = table.row_count * thread_index // thread_count
    table.row_count = table.row_count * (thread_index + 1) // thread_count - start
    table.data = get_address(table.data, start * table.stride, table.element_size)
    shared.statuses[thread_index] = run_inference(
        job.network, &table, job.kind,
        get_address(job.workspaces, thread_index, job.workspace_size),
        get_address(
            job.out, start * get_result_width(job.network, job.kind), job.network.simd.element_size
        ),
    )


cdef inline Status run_parallel_inference(
    const InferenceJob *job, Py_ssize_t max_threads
) noexcept nogil:
    """The job needs choose_thread_count(job, max_threads) workspaces."""
    cdef Py_ssize_t i, thread_count = choose_thread_count(job, max_threads)
    if thread_count == 1:
        return run_inference(job.network, &job.table, job.kind, job.workspaces, job.out)
    cdef ParallelInference shared
    shared.job = job
    for i in range(thread_count):  # the pool may start fewer threads
        shared.statuses[i] = make_success()
    cdef ThreadPool *pool = thread_pool_create(<int>thread_count)
    thread_pool_run(pool, run_inference_task, &shared)
    thread_pool_destroy(pool)
    for i in range(thread_count):
        if shared.statuses[i].code:
            return shared.statuses[i]
    return make_success()
