#include "thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

/* A task may last only microseconds, so waiting threads spin before they yield the CPU. */
enum { SPINS_BEFORE_YIELD = 256 };

struct thread_pool {
    thread_pool_task task; /* NULL makes the workers exit */
    void *argument;
    int thread_count;
    atomic_uint submitted_count; /* tasks */
    atomic_uint completed_count; /* tasks, summed over the workers */
    atomic_uint started_count;   /* workers */
    pthread_t workers[];         /* index 0 is unused: it stands for the calling thread */
};

static void wait_until_equal(atomic_uint *counter, unsigned value) {
    for (unsigned spin_count = 0; atomic_load_explicit(counter, memory_order_acquire) != value; spin_count++) {
        if (spin_count >= SPINS_BEFORE_YIELD) sched_yield();
#if defined(__x86_64__)
        __builtin_ia32_pause();
#endif
    }
}

static void *run_worker(void *argument) {
    thread_pool *pool = argument;
    const int thread_index = (int)atomic_fetch_add(&pool->started_count, 1) + 1;
    for (unsigned task_number = 1;; task_number++) {
        wait_until_equal(&pool->submitted_count, task_number);
        if (!pool->task) return NULL;
        pool->task(pool->argument, thread_index, pool->thread_count);
        atomic_fetch_add_explicit(&pool->completed_count, 1, memory_order_release);
    }
}

thread_pool *thread_pool_create(int thread_count) {
    thread_pool *pool = thread_count > 1 ? calloc(1, sizeof(thread_pool) + (size_t)thread_count * sizeof(pthread_t)) : NULL;
    if (!pool) return NULL;
    pool->thread_count = 1;
    while (pool->thread_count < thread_count && !pthread_create(&pool->workers[pool->thread_count], NULL, run_worker, pool))
        pool->thread_count++;
    return pool;
}

/* Return the number of tasks submitted so far. */
static unsigned submit_task(thread_pool *pool, thread_pool_task task, void *argument) {
    pool->task = task;
    pool->argument = argument;
    return atomic_fetch_add_explicit(&pool->submitted_count, 1, memory_order_release) + 1;
}

void thread_pool_run(thread_pool *pool, thread_pool_task task, void *argument) {
    if (!pool) {
        task(argument, 0, 1);
        return;
    }
    const unsigned task_count = submit_task(pool, task, argument);
    task(argument, 0, pool->thread_count);
    wait_until_equal(&pool->completed_count, task_count * (unsigned)(pool->thread_count - 1));
}

void thread_pool_destroy(thread_pool *pool) {
    if (!pool) return;
    submit_task(pool, NULL, NULL);
    for (int thread_index = 1; thread_index < pool->thread_count; thread_index++)
        pthread_join(pool->workers[thread_index], NULL);
    free(pool);
}
