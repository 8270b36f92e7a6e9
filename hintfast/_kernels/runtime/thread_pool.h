/* A fork-join thread pool. Each pool is created and destroyed within one kernel call, so fork is safe. */
#ifndef HINTFAST_THREAD_POOL_H
#define HINTFAST_THREAD_POOL_H

typedef struct thread_pool thread_pool;
typedef void (*thread_pool_task)(void *argument, int thread_index, int thread_count);

/* Start up to thread_count - 1 workers. NULL is a valid pool, which runs tasks on the calling thread. */
thread_pool *thread_pool_create(int thread_count);
/* Run the task once on each thread, with thread_index 0 on the calling thread, and wait for all. */
void thread_pool_run(thread_pool *, thread_pool_task, void *argument);
void thread_pool_destroy(thread_pool *);

#endif
