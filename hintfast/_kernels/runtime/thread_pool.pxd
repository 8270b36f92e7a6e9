"""Cython declarations for thread_pool.h, which documents each name."""

cdef extern from "runtime/thread_pool.h" nogil:
    ctypedef struct ThreadPool "thread_pool"
    ctypedef void (*ThreadPoolTask "thread_pool_task")(void *, int, int) noexcept nogil

    ThreadPool *thread_pool_create(int thread_count)
    void thread_pool_run(ThreadPool *, ThreadPoolTask, void *argument)
    void thread_pool_destroy(ThreadPool *)
