# cython: cdivision=True
"""One optimizer step on one hint: the batch's error and gradient, and the parameter update."""

from libc.math cimport isfinite
from libc.string cimport memcpy

from hintfast._kernels.network.backward cimport compute_gradient
from hintfast._kernels.network.batch cimport Batch
from hintfast._kernels.network.network cimport Network
from hintfast._kernels.runtime.arrays cimport get_address
from hintfast._kernels.runtime.callback cimport (
    TRAINING, UPDATE_PARAMETERS, Request, invoke_callback,
)
from hintfast._kernels.runtime.status cimport Status, make_diverged, make_stopped, make_success
from hintfast._kernels.runtime.thread_pool cimport ThreadPool, thread_pool_run
from hintfast._kernels.sampling.context cimport SamplingContext, make_hint_request
from hintfast._kernels.sampling.hint cimport is_loss
from hintfast._kernels.simd.primitives cimport ADAM, CUSTOM_OPTIMIZER, Matrix, UpdateArgs
from hintfast._kernels.training.learner cimport (
    MAX_SHARDS, PARAMETER_BLOCK_SIZE, HintState, Learner, TrainingWorkspace, count_parameter_blocks,
)
from hintfast._kernels.training.microbatch cimport evaluate_microbatch, make_sampling_context
from hintfast._kernels.training.optimizer cimport Optimizer, compute_polyak_factor, prepare_update


cdef struct GradientShard:
    double error
    void *gradient  # NULL if it is zero, or is already part of the step's gradient
    Status status


cdef struct Step:
    Learner *learner
    Py_ssize_t hint_index
    double error
    void *gradient  # NULL if every example is satisfied
    bint uses_polyak
    bint has_diverged  # threads only ever write True
    UpdateArgs update
    Py_ssize_t shard_count
    GradientShard shards[MAX_SHARDS]


cdef inline void compute_shard(
    Step *step, Py_ssize_t shard_index, Batch *batch, void *gradient
) noexcept nogil:
    cdef const Learner *learner = step.learner
    cdef Py_ssize_t batch_size = learner.settings.batch_size, microbatch = shard_index
    cdef Py_ssize_t microbatch_count = learner.hints[step.hint_index].microbatch_count
    cdef GradientShard shard = GradientShard(0, NULL, make_success())
    cdef SamplingContext context
    while microbatch < microbatch_count:
        context = make_sampling_context(learner, step.hint_index, TRAINING, microbatch)
        shard.status = evaluate_microbatch(
            &context, batch,
            batch_size if microbatch_count == 1 else (batch_size + microbatch) // microbatch_count,
            1.0 / batch_size, True,
        )
        if shard.status.code:
            break
        shard.error += batch.error
        if batch.example_count:
            compute_gradient(learner.network, batch, gradient, shard.gradient != NULL)
            shard.gradient = gradient
        microbatch += step.shard_count
    step.shards[shard_index] = shard


cdef inline void collect_shard(Step *step, GradientShard *shard) noexcept nogil:
    """Add the shard's error. The first nonzero gradient becomes the accumulator for the others."""
    step.error += shard.error
    if not step.gradient:
        step.gradient, shard.gradient = shard.gradient, NULL


cdef inline Status compute_shards_serially(Step *step) noexcept nogil:
    """Reduce each shard at once, so that two gradient buffers suffice."""
    cdef TrainingWorkspace *workspace = &step.learner.workspace
    cdef const Network *network = step.learner.network
    cdef Py_ssize_t i
    cdef GradientShard *shard
    for i in range(step.shard_count):
        compute_shard(step, i, workspace.batches, workspace.gradients[step.gradient != NULL])
        shard = &step.shards[i]
        if shard.status.code:
            return shard.status
        collect_shard(step, shard)
        if shard.gradient:
            network.simd.axpy(step.gradient, 1, shard.gradient, network.parameter_count)
            shard.gradient = NULL
    return make_success()


cdef inline void run_shard_task(void *argument, int thread_index, int thread_count) noexcept nogil:
    cdef Step *step = <Step *>argument
    cdef TrainingWorkspace *workspace = &step.learner.workspace
    cdef Py_ssize_t i = thread_index
    while i < step.shard_count:
        compute_shard(step, i, &workspace.batches[thread_index], workspace.gradients[i])
        i += thread_count


cdef inline Status compute_shards_in_parallel(Step *step, ThreadPool *pool) noexcept nogil:
    """The gradients are reduced later, by run_reduction_task."""
    cdef Py_ssize_t i
    thread_pool_run(pool, run_shard_task, step)
    for i in range(step.shard_count):
        if step.shards[i].status.code:
            return step.shards[i].status
        collect_shard(step, &step.shards[i])
    return make_success()


cdef inline Py_ssize_t get_start_parameter(
    const Network *network, int thread_index, int thread_count
) noexcept nogil:
    """Return the first parameter of a thread's range, which is also the end of the previous one."""
    if thread_index == 0 or thread_index == thread_count:
        return network.parameter_count if thread_index else 0
    cdef Py_ssize_t block = (
        (count_parameter_blocks(network) * thread_index + thread_count // 2) // thread_count
    )
    return block * PARAMETER_BLOCK_SIZE


cdef inline Py_ssize_t get_end_parameter(
    const Network *network, int thread_index, int thread_count
) noexcept nogil:
    return min(
        get_start_parameter(network, thread_index + 1, thread_count), network.parameter_count
    )


cdef inline void run_reduction_task(
    void *argument, int thread_index, int thread_count
) noexcept nogil:
    """Add the remaining shards to the step's gradient, and compute its L1 norm for Polyak."""
    cdef Step *step = <Step *>argument
    cdef const Network *network = step.learner.network
    cdef Py_ssize_t start = get_start_parameter(network, thread_index, thread_count)
    cdef Py_ssize_t end = get_end_parameter(network, thread_index, thread_count)
    cdef Py_ssize_t element_size = network.simd.element_size, i, count
    cdef void *total
    while start < end:
        total = get_address(step.gradient, start, element_size)
        count = min(<Py_ssize_t>PARAMETER_BLOCK_SIZE, end - start)
        for i in range(step.shard_count):
            if step.shards[i].gradient:
                network.simd.axpy(
                    total, 1, get_address(step.shards[i].gradient, start, element_size), count
                )
        if step.uses_polyak:
            step.learner.workspace.block_l1_norms[start // PARAMETER_BLOCK_SIZE] = (
                network.simd.sum_absolute(total, count)
            )
        start += PARAMETER_BLOCK_SIZE


cdef inline void run_update_task(void *argument, int thread_index, int thread_count) noexcept nogil:
    cdef Step *step = <Step *>argument
    cdef const Network *network = step.learner.network
    if not network.simd.update_parameters(
        &step.update, get_start_parameter(network, thread_index, thread_count),
        get_end_parameter(network, thread_index, thread_count),
    ):
        step.has_diverged = True


cdef inline double sum_block_l1_norms(const Learner *learner) noexcept nogil:
    cdef Py_ssize_t block
    cdef double total = 0
    for block in range(count_parameter_blocks(learner.network)):
        total += learner.workspace.block_l1_norms[block]
    return total


cdef inline bint request_custom_update(const Step *step) noexcept nogil:
    """A custom optimizer updates a copy of the parameters, so its failure cannot corrupt them."""
    cdef const Network *network = step.learner.network
    cdef Py_ssize_t count = network.parameter_count
    cdef SamplingContext context = make_sampling_context(step.learner, step.hint_index, TRAINING, 0)
    memcpy(step.update.first_moment, network.parameters, count * network.simd.element_size)
    cdef Request request = make_hint_request(
        &context, UPDATE_PARAMETERS, 0, 0, Matrix(step.gradient, 1, count, count),
        Matrix(step.update.first_moment, 1, count, count),
    )
    return invoke_callback(context.callback, &request)


cdef inline Status run_step(
    Step *step, Learner *learner, Py_ssize_t hint_index, ThreadPool *pool
) noexcept nogil:
    """Update the parameters from one batch, and leave its error and gradient in `step`."""
    cdef HintState *state = &learner.hints[hint_index]
    step.learner, step.hint_index, step.shard_count = learner, hint_index, state.shard_count
    step.error, step.gradient, step.has_diverged = 0, NULL, False
    if state.shard_count == 1:
        pool = NULL
    cdef Status status = (
        compute_shards_in_parallel(step, pool) if pool else compute_shards_serially(step)
    )
    if status.code:
        return status
    if not isfinite(step.error):
        return make_diverged()
    if not step.gradient:  # a satisfied hint must not move the parameters through its momentum
        return status

    cdef const Optimizer *optimizer = &learner.settings.optimizer
    step.uses_polyak = optimizer.method == ADAM and optimizer.polyak and not is_loss(&state.hint)
    step.update = prepare_update(
        optimizer, &state.optimizer_state, learner.network, step.gradient, learner.step,
        state.hint.spec.weight, is_loss(&state.hint),
    )
    if pool or step.uses_polyak:
        thread_pool_run(pool, run_reduction_task, step)
    if step.uses_polyak:
        step.update.learning_rate *= compute_polyak_factor(
            optimizer, step.error, sum_block_l1_norms(learner)
        )
    if optimizer.method == CUSTOM_OPTIMIZER and not request_custom_update(step):
        return make_stopped()
    thread_pool_run(pool, run_update_task, step)
    return make_diverged() if step.has_diverged else make_success()
