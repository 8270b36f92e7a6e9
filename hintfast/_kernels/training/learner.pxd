# cython: cdivision=True
"""The state of a learner. Registering a hint allocates all buffers, so steps allocate nothing."""

from libc.math cimport NAN
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset

from hintfast._kernels.network.batch cimport Batch, allocate_training_buffers
from hintfast._kernels.network.network cimport MAX_THREADS, Network
from hintfast._kernels.objectives.kinds cimport PLACEHOLDER
from hintfast._kernels.runtime.arena cimport Arena, arena_allocate, commit_arena, make_arena
from hintfast._kernels.runtime.callback cimport Callback
from hintfast._kernels.runtime.random cimport derive_key
from hintfast._kernels.runtime.status cimport (
    Status, attach_hint_index, make_invalid, make_no_memory, make_success,
)
from hintfast._kernels.sampling.column_statistics cimport (
    ColumnStatistics, make_empty_statistics, merge_statistics,
)
from hintfast._kernels.sampling.domain cimport (
    Domain, allocate_domain, depends_on_data, set_column_domain, set_jitter,
)
from hintfast._kernels.sampling.hint cimport (
    Hint, create_hint, free_hint, get_statistics, invokes_callback, is_loss,
)
from hintfast._kernels.sampling.hint_spec cimport (
    AROUND_DATA, UNIFORM_IN_BOX, HintSpec, steps_along_columns,
)
from hintfast._kernels.training.optimizer cimport (
    Optimizer, OptimizerState, check_optimizer_settings,
)
from hintfast._kernels.training.regularizer cimport Regularizer
from hintfast._kernels.training.scheduler cimport (
    Schedule, Scheduler, create_scheduler, free_scheduler, set_schedule_weights,
)


cdef enum:
    DEFAULT_BATCH_SIZE = 64
    MAX_BATCH_SIZE = 1 << 20
    MAX_HINTS = 1024
    MAX_WORKSPACE_GIB = 8
    MICROBATCH_SIZE = 256  # examples times group size; a microbatch's buffers fit in the cache
    MIN_PARALLEL_COST = 1 << 21  # multiply-adds in the forward pass of a batch
    MAX_SHARDS = 16
    PARAMETER_BLOCK_SIZE = 2048  # threads reduce and update whole blocks of parameters


cdef struct LearnerSettings:
    Schedule schedule
    Optimizer optimizer
    Py_ssize_t batch_size, thread_count
    uint64_t seed
    Callback callback


cdef struct HintState:
    Hint hint
    Domain domain
    OptimizerState optimizer_state
    void *allocation
    bint depends_on_data
    # A batch is split into microbatches, which are assigned to shards in turn. Each shard has its
    # own gradient, and shards are reduced in order, so results do not depend on the thread count.
    Py_ssize_t microbatch_count, shard_count
    int64_t step_count  # since the last row of the trace
    double error_sum  # over those steps


cdef struct TrainingWorkspace:
    Batch *batches  # one per thread
    void *gradients[MAX_SHARDS]
    double *block_l1_norms  # of the gradient, per parameter block
    Py_ssize_t thread_count, gradient_count
    Py_ssize_t example_capacity, point_capacity  # of each batch
    void *allocation


cdef struct Learner:
    Network *network
    LearnerSettings settings
    HintState *hints
    Py_ssize_t hint_count
    Scheduler scheduler
    TrainingWorkspace workspace
    int64_t step
    int64_t data_row_count  # summed over all losses
    # Optional, and owned by the caller. Its proximal step follows every regularizer_interval steps,
    # with a step size of regularizer_scale times the current learning rate.
    const Regularizer *regularizer
    int64_t regularizer_interval
    double regularizer_scale


cdef inline Status create_learner(
    Learner *learner, Network *network, const LearnerSettings *settings
) noexcept nogil:
    memset(learner, 0, sizeof(Learner))
    if not 1 <= settings.batch_size <= MAX_BATCH_SIZE:
        return make_invalid("batch_size must be 1 to 1,048,576")
    if not 1 <= settings.thread_count <= MAX_THREADS:
        return make_invalid("threads must be 1 to 256")
    if network.member_count > 1:
        return make_invalid("the members of an ensemble must be trained one by one")
    learner.network, learner.settings = network, settings[0]
    return check_optimizer_settings(&settings.optimizer)


cdef inline void free_learner(Learner *learner) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(learner.hint_count):
        free_hint(&learner.hints[i].hint)
        free(learner.hints[i].allocation)
    free(learner.hints)
    free(learner.workspace.allocation)
    free_scheduler(&learner.scheduler)
    memset(learner, 0, sizeof(Learner))


cdef inline bint should_use_shards(const Learner *learner) noexcept nogil:
    cdef Py_ssize_t row_count = learner.settings.batch_size * learner.network.group_size
    return row_count >= 128 and row_count * learner.network.parameter_count >= MIN_PARALLEL_COST


cdef inline Py_ssize_t count_microbatches(const Learner *learner, const Hint *hint) noexcept nogil:
    if invokes_callback(hint):  # a callback always receives the whole batch
        return 1
    cdef Py_ssize_t batch_size = learner.settings.batch_size
    cdef Py_ssize_t row_count = batch_size * learner.network.group_size
    cdef Py_ssize_t count = (row_count + MICROBATCH_SIZE - 1) // MICROBATCH_SIZE
    return min(batch_size, count + count % 2 if should_use_shards(learner) else count)


cdef inline Py_ssize_t count_shards(
    const Learner *learner, Py_ssize_t microbatch_count
) noexcept nogil:
    return min(microbatch_count, <Py_ssize_t>MAX_SHARDS) if should_use_shards(learner) else 1


cdef inline Py_ssize_t get_max_microbatch_size(
    const Learner *learner, Py_ssize_t microbatch_count
) noexcept nogil:
    return (learner.settings.batch_size + microbatch_count - 1) // microbatch_count


cdef inline Py_ssize_t count_parameter_blocks(const Network *network) noexcept nogil:
    return (network.parameter_count + PARAMETER_BLOCK_SIZE - 1) // PARAMETER_BLOCK_SIZE


cdef inline void allocate_workspace_buffers(
    TrainingWorkspace *workspace, Arena *arena, const Network *network
) noexcept nogil:
    cdef Batch discarded  # the target while the arena is measuring
    cdef Py_ssize_t i
    workspace.batches = <Batch *>arena_allocate(arena, workspace.thread_count, sizeof(Batch))
    workspace.block_l1_norms = <double *>arena_allocate(
        arena, count_parameter_blocks(network), sizeof(double)
    )
    for i in range(workspace.gradient_count):
        workspace.gradients[i] = arena_allocate(
            arena, network.parameter_count, network.simd.element_size
        )
    for i in range(workspace.thread_count):
        allocate_training_buffers(
            &workspace.batches[i] if arena.base else &discarded, arena, network,
            workspace.example_capacity, workspace.point_capacity,
        )


cdef inline Status reserve_workspace(Learner *learner, const Hint *hint) noexcept nogil:
    """Grow the workspace to fit the hint. A failure leaves it unchanged."""
    cdef TrainingWorkspace *old = &learner.workspace
    cdef TrainingWorkspace new = old[0]
    cdef Py_ssize_t microbatch_count = count_microbatches(learner, hint)
    cdef Py_ssize_t shard_count = count_shards(learner, microbatch_count)
    cdef Py_ssize_t example_count = get_max_microbatch_size(learner, microbatch_count)
    new.thread_count = max(old.thread_count, min(shard_count, learner.settings.thread_count))
    new.gradient_count = max(
        old.gradient_count, shard_count if new.thread_count > 1 else min(shard_count, 2)
    )
    new.example_capacity = max(old.example_capacity, example_count)
    new.point_capacity = max(old.point_capacity, example_count * hint.spec.points_per_example)
    if (
        new.gradient_count == old.gradient_count and new.example_capacity == old.example_capacity
        and new.point_capacity == old.point_capacity
    ):
        return make_success()
    cdef Arena arena = make_arena(NULL)
    cdef bint may_overflow = (
        <double>new.point_capacity * new.thread_count * learner.network.group_size > 1e10
    )
    if not may_overflow:
        allocate_workspace_buffers(&new, &arena, learner.network)
    if may_overflow or arena.used_bytes >> 30 >= MAX_WORKSPACE_GIB:
        return make_invalid("batch_size must be lower, since a batch would need over 8 GiB")
    new.allocation = commit_arena(&arena)
    if not new.allocation:
        return make_no_memory()
    allocate_workspace_buffers(&new, &arena, learner.network)
    free(old.allocation)
    old[0] = new
    return make_success()


cdef inline void allocate_state_buffers(
    HintState *state, Arena *arena, const Network *network
) noexcept nogil:
    cdef Py_ssize_t count = network.parameter_count, element_size = network.simd.element_size
    allocate_domain(&state.domain, arena, network)
    state.optimizer_state.first_moment = arena_allocate(arena, count, element_size)
    state.optimizer_state.second_moment = arena_allocate(arena, count, element_size)


cdef inline Status append_hint_state(Learner *learner) noexcept nogil:
    """Also reset the scheduler."""
    cdef Py_ssize_t index = learner.hint_count
    cdef HintState *hints = <HintState *>realloc(learner.hints, (index + 1) * sizeof(HintState))
    if not hints:
        return make_no_memory()
    learner.hints = hints
    cdef HintState *state = <HintState *>memset(&hints[index], 0, sizeof(HintState))
    cdef Arena arena = make_arena(NULL)
    cdef Scheduler scheduler
    allocate_state_buffers(state, &arena, learner.network)
    state.allocation = commit_arena(&arena)
    if not state.allocation:
        return make_no_memory()
    cdef Status status = create_scheduler(
        &scheduler, &learner.settings.schedule, index + 1, derive_key(learner.settings.seed, 4),
        learner.step,
    )
    if status.code:
        free(state.allocation)
        return status
    allocate_state_buffers(state, &arena, learner.network)
    state.optimizer_state.beta1_power = state.optimizer_state.beta2_power = 1
    free_scheduler(&learner.scheduler)
    learner.scheduler = scheduler
    learner.hint_count += 1
    return status


cdef inline void update_domain(Learner *learner, HintState *state) noexcept nogil:
    cdef const HintSpec *spec = &state.hint.spec
    cdef Py_ssize_t i, j, width = learner.network.input_count
    cdef ColumnStatistics statistics
    if spec.jitter:
        set_jitter(&state.domain, spec.jitter, learner.network)
    if spec.kind == PLACEHOLDER or not (
        steps_along_columns(spec, &state.hint.traits)
        or spec.source in (AROUND_DATA, UNIFORM_IN_BOX)
    ):
        return
    for j in range(width):
        statistics = make_empty_statistics()
        for i in range(learner.hint_count if state.depends_on_data else 0):
            if is_loss(&learner.hints[i].hint):
                merge_statistics(&statistics, &get_statistics(&learner.hints[i].hint, width)[j])
        if spec.points.data and not state.depends_on_data:
            statistics = get_statistics(&state.hint, width)[j]
        set_column_domain(&state.domain, spec, learner.network, j, &statistics)


cdef inline Status register_hint(
    Learner *learner, Py_ssize_t index, const HintSpec *spec
) noexcept nogil:
    """Replace the hint at `index` and keep its optimizer state, or append one if `index` is
    hint_count. A failure leaves the learner unchanged."""
    cdef Hint hint
    cdef Py_ssize_t i
    if not 0 <= index <= learner.hint_count:
        return make_invalid("position must be the index of a hint")
    if index == MAX_HINTS:
        return make_invalid("a learner holds at most 1,024 hints")
    cdef Status status = create_hint(&hint, spec, learner.network)
    if not status.code:
        status = reserve_workspace(learner, &hint)
    if not status.code and index == learner.hint_count:
        status = append_hint_state(learner)
    if status.code:
        free_hint(&hint)
        return status

    cdef HintState *state = &learner.hints[index]
    cdef bint data_changed = is_loss(&state.hint) or is_loss(&hint)
    free_hint(&state.hint)
    state.hint, state.microbatch_count = hint, count_microbatches(learner, &hint)
    state.shard_count = count_shards(learner, state.microbatch_count)
    state.depends_on_data = depends_on_data(&hint, learner.network.input_count)
    learner.scheduler.errors[index] = NAN
    learner.data_row_count = 0
    for i in range(learner.hint_count):
        state = &learner.hints[i]
        if is_loss(&state.hint):
            learner.data_row_count += state.hint.row_count
        if i == index or data_changed and state.depends_on_data:
            update_domain(learner, state)
    return status


cdef inline Status configure_schedule(
    Learner *learner, const double *weights, Py_ssize_t weight_count
) noexcept nogil:
    """Call this before a run, after any hint has changed. NULL selects the default weights."""
    cdef Scheduler *scheduler = &learner.scheduler
    cdef Py_ssize_t i, enabled_count = 0
    for i in range(learner.hint_count):
        enabled_count += learner.hints[i].hint.spec.weight > 0
    if learner.hint_count and not enabled_count:
        return make_invalid("every hint has weight=0, so no step would change the network")
    scheduler.enabled_count = enabled_count
    for i in range(learner.hint_count):
        scheduler.hints[i].is_enabled = learner.hints[i].hint.spec.weight > 0
        scheduler.hints[i].is_loss = is_loss(&learner.hints[i].hint)
    return set_schedule_weights(scheduler, weights, weight_count)


cdef inline Status check_hints_ready(const Learner *learner) noexcept nogil:
    cdef Py_ssize_t i
    cdef Status missing_data = make_invalid(
        "it samples its points from the data; add Examples, or give it explicit points"
    )
    if not learner.hint_count:
        return make_invalid("the learner has no hints; add examples first")
    for i in range(learner.hint_count):
        if learner.hints[i].hint.spec.kind == PLACEHOLDER or (
            learner.hints[i].depends_on_data and not learner.data_row_count
        ):
            return attach_hint_index(missing_data, i)
    return make_success()
