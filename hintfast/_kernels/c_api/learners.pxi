# hf_learner: settings, registration of hints, and training.

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

from hintfast cimport c_api
from hintfast._kernels.c_api.callbacks cimport CallbackTable, handle_request
from hintfast._kernels.c_api.handles cimport (
    NetworkHandle, release_network, retain_network, try_lock_network, unlock_network,
)
from hintfast._kernels.c_api.hint_conversion cimport (
    ConversionBuffers, allocate_conversion_buffers, check_c_hint, check_permutations, convert_hint,
    find_objective_kind,
)
from hintfast._kernels.network.network cimport Network
from hintfast._kernels.objectives.kinds cimport DEFAULTS_TO_DATA_ROWS, get_traits
from hintfast._kernels.runtime.arena cimport Arena, commit_arena, make_arena
from hintfast._kernels.runtime.callback cimport Callback
from hintfast._kernels.runtime.status cimport (
    attach_hint_index, make_busy, make_invalid, make_no_memory, make_null_pointer, make_success,
)
from hintfast._kernels.sampling.hint_spec cimport HintSpec
from hintfast._kernels.simd.primitives cimport ADAM, CUSTOM_OPTIMIZER, SGD
from hintfast._kernels.training.error_estimation cimport estimate_errors
from hintfast._kernels.training.learner cimport (
    DEFAULT_BATCH_SIZE, MAX_HINTS, Learner, LearnerSettings, configure_schedule, create_learner,
    free_learner, register_hint,
)
from hintfast._kernels.training.loop cimport run_training
from hintfast._kernels.training.optimizer cimport Optimizer, make_default_optimizer
from hintfast._kernels.training.scheduler cimport (
    ADAPTIVE_MINIMIZATION, CUSTOM_SCHEDULE, MAXIMUM_WEIGHTED_ERROR, SIMPLE_ROTATION,
    WEIGHTED_ROTATION, Schedule, ScheduleKind,
)
from hintfast.c_api cimport (
    hf_dtype, hf_hint, hf_hint_kind, hf_learner, hf_learner_settings, hf_network, hf_optimizer,
    hf_optimizer_kind, hf_schedule, hf_status,
)


cdef struct LearnerHandle:
    Learner learner
    NetworkHandle *network
    CallbackTable callbacks
    double schedule_weights[MAX_HINTS]


cdef public hf_hint hf_default_hint(hf_hint_kind kind) noexcept nogil:
    cdef hf_hint hint
    memset(&hint, 0, sizeof(hint))
    hint.kind, hint.weight, hint.points_per_example = kind, 1, 1
    hint.rows_only = get_traits(find_objective_kind(kind)).flags & DEFAULTS_TO_DATA_ROWS != 0
    hint.low, hint.high = -INFINITY, INFINITY
    return hint


cdef public hf_optimizer hf_default_optimizer(hf_optimizer_kind kind) noexcept nogil:
    cdef Optimizer defaults = make_default_optimizer()
    return hf_optimizer(
        kind=kind, learning_rate=defaults.learning_rate,
        momentum=0 if kind == c_api.HF_SGD else defaults.momentum,
        second_momentum=defaults.second_momentum, epsilon=defaults.epsilon,
        weight_decay=defaults.weight_decay, polyak=defaults.polyak,
        cosine_steps=defaults.cosine_steps, step=NULL, context=NULL,
    )


cdef public hf_learner_settings hf_default_learner_settings() noexcept nogil:
    cdef hf_learner_settings settings
    memset(&settings, 0, sizeof(settings))
    settings.schedule.kind = c_api.HF_WEIGHTED_ROTATION
    settings.optimizer = hf_default_optimizer(c_api.HF_ADAM)
    settings.batch_size, settings.threads = DEFAULT_BATCH_SIZE, 1
    return settings


cdef hf_status check_c_schedule(const hf_schedule *schedule) noexcept nogil:
    """Also reject a field that the kind would ignore, since most likely the kind was not set."""
    cdef bint is_weighted_rotation = schedule.kind == c_api.HF_WEIGHTED_ROTATION
    if not <size_t>schedule.kind <= <size_t>c_api.HF_OWN_SCHEDULE:
        return make_invalid("the schedule kind is unknown")
    if (schedule.frequencies or schedule.stochastic) and not is_weighted_rotation:
        return make_invalid("frequencies and stochastic apply only to HF_WEIGHTED_ROTATION")
    if schedule.estimate and schedule.kind != c_api.HF_ADAPTIVE_MINIMIZATION:
        return make_invalid("estimate applies only to HF_ADAPTIVE_MINIMIZATION")
    if (schedule.choose != NULL) != (schedule.kind == c_api.HF_OWN_SCHEDULE):
        return make_invalid("the callback choose must be set if and only if it is HF_OWN_SCHEDULE")
    if schedule.kind == c_api.HF_MAXIMUM_WEIGHTED_ERROR:
        if not schedule.weights:
            return make_invalid("weights are required for HF_MAXIMUM_WEIGHTED_ERROR")
    elif schedule.weights and (schedule.frequencies or not is_weighted_rotation):
        return make_invalid("weights apply only to the weighted schedules, without frequencies")
    if schedule.weights and not 1 <= schedule.weight_count <= MAX_HINTS:
        return make_invalid("the schedule needs one frequency or weight for each hint")
    return make_success()


cdef Schedule convert_schedule(const hf_schedule *schedule) noexcept nogil:
    cdef ScheduleKind[6] kinds = [  # indexed by hf_schedule_kind
        SIMPLE_ROTATION, WEIGHTED_ROTATION, MAXIMUM_WEIGHTED_ERROR, MAXIMUM_WEIGHTED_ERROR,
        ADAPTIVE_MINIMIZATION, CUSTOM_SCHEDULE,
    ]
    cdef bint has_callback = (
        schedule.frequencies != NULL or schedule.estimate != NULL or schedule.choose != NULL
    )
    return Schedule(kinds[<int>schedule.kind], schedule.stochastic != 0, has_callback)


cdef Optimizer convert_optimizer(const hf_optimizer *optimizer) noexcept nogil:
    cdef int[3] methods = [ADAM, SGD, CUSTOM_OPTIMIZER]  # indexed by hf_optimizer_kind
    return Optimizer(
        method=methods[<int>optimizer.kind] if <size_t>optimizer.kind < 3 else -1,
        learning_rate=optimizer.learning_rate, momentum=optimizer.momentum,
        second_momentum=optimizer.second_momentum, epsilon=optimizer.epsilon,
        weight_decay=optimizer.weight_decay, polyak=optimizer.polyak != 0,
        cosine_steps=optimizer.cosine_steps,
    )


cdef public hf_status hf_learner_create(
    hf_network *network, const hf_learner_settings *settings, hf_learner **learner
) noexcept nogil:
    if learner:
        learner[0] = NULL
    if not (network and settings and learner):
        return make_null_pointer()
    cdef const hf_schedule *schedule = &settings.schedule
    cdef hf_status status = check_c_schedule(schedule)
    if status.code:
        return status
    if (settings.optimizer.step != NULL) != (settings.optimizer.kind == c_api.HF_OWN_OPTIMIZER):
        return make_invalid("the callback step must be set if and only if it is HF_OWN_OPTIMIZER")
    cdef LearnerHandle *handle = <LearnerHandle *>calloc(1, sizeof(LearnerHandle))
    if not handle:
        return make_no_memory()
    handle.network = retain_network(<NetworkHandle *>network)
    handle.callbacks = CallbackTable(
        schedule[0], settings.optimizer, NULL, <hf_dtype>handle.network.network.simd.element_size
    )
    if schedule.weights:
        memcpy(handle.schedule_weights, schedule.weights, schedule.weight_count * sizeof(double))
        handle.callbacks.schedule.weights = handle.schedule_weights
    cdef LearnerSettings converted = LearnerSettings(
        schedule=convert_schedule(schedule), optimizer=convert_optimizer(&settings.optimizer),
        batch_size=settings.batch_size, thread_count=settings.threads, seed=settings.seed,
        callback=Callback(handle_request, &handle.callbacks, 0),
    )
    status = create_learner(&handle.learner, &handle.network.network, &converted)
    if status.code:
        hf_learner_free(<hf_learner *>handle)
    else:
        learner[0] = <hf_learner *>handle
    return status


cdef public void hf_learner_free(hf_learner *learner) noexcept nogil:
    cdef LearnerHandle *handle = <LearnerHandle *>learner
    if handle:
        free_learner(&handle.learner)
        release_network(handle.network)
        free(handle.callbacks.hints)
        free(handle)


cdef hf_status lock_learner(LearnerHandle *handle, bint has_required_pointers) noexcept nogil:
    if not (handle and has_required_pointers):
        return make_null_pointer()
    return make_success() if try_lock_network(handle.network) else make_busy()


cdef hf_status unlock_learner(LearnerHandle *handle, hf_status status) noexcept nogil:
    """Return `status`, so that a function can end with this call."""
    unlock_network(handle.network)
    return status


cdef hf_status register_c_hint(
    LearnerHandle *handle, Py_ssize_t index, const hf_hint *hint
) noexcept nogil:
    cdef const Network *network = &handle.network.network
    cdef hf_status status = check_c_hint(hint, network)
    if status.code:
        return attach_hint_index(status, index)
    cdef hf_hint *hints = <hf_hint *>realloc(
        handle.callbacks.hints, (handle.learner.hint_count + 1) * sizeof(hf_hint)
    )
    if not hints:
        return attach_hint_index(make_no_memory(), index)
    handle.callbacks.hints = hints

    cdef ConversionBuffers buffers
    cdef Arena arena = make_arena(NULL)
    allocate_conversion_buffers(&buffers, &arena, hint, network)
    cdef void *allocation = commit_arena(&arena)
    if not allocation:
        return attach_hint_index(make_no_memory(), index)
    allocate_conversion_buffers(&buffers, &arena, hint, network)

    cdef HintSpec spec
    status = check_permutations(hint, network.input_count, buffers.is_column_used)
    if not status.code:
        convert_hint(&spec, hint, network, &buffers)
        status = register_hint(&handle.learner, index, &spec)
    if not status.code:
        hints[index] = hint[0]
    free(allocation)
    return attach_hint_index(status, index)


cdef public hf_status hf_learner_add(hf_learner *learner, const hf_hint *hint) noexcept nogil:
    cdef LearnerHandle *handle = <LearnerHandle *>learner
    cdef hf_status status = lock_learner(handle, hint != NULL)
    if status.code:
        return status
    return unlock_learner(handle, register_c_hint(handle, handle.learner.hint_count, hint))


cdef public hf_status hf_learner_replace(
    hf_learner *learner, size_t position, const hf_hint *hint
) noexcept nogil:
    cdef LearnerHandle *handle = <LearnerHandle *>learner
    cdef hf_status status = lock_learner(handle, hint != NULL)
    if status.code:
        return status
    if position >= <size_t>handle.learner.hint_count:
        return unlock_learner(handle, make_invalid("position must be the index of a hint"))
    return unlock_learner(handle, register_c_hint(handle, position, hint))


cdef public hf_status hf_learner_run(hf_learner *learner, int64_t steps) noexcept nogil:
    cdef LearnerHandle *handle = <LearnerHandle *>learner
    cdef hf_status status = lock_learner(handle, True)
    if status.code:
        return status
    if not 0 <= steps <= INT64_MAX // 2:
        return unlock_learner(handle, make_invalid("steps must be at least 0 and below 2^62"))
    cdef const hf_schedule *schedule = &handle.callbacks.schedule
    status = configure_schedule(&handle.learner, schedule.weights, schedule.weight_count)
    if not status.code:
        status = run_training(&handle.learner, steps, NULL)
    return unlock_learner(handle, status)


cdef public int64_t hf_learner_step(const hf_learner *learner) noexcept nogil:
    return (<const LearnerHandle *>learner).learner.step if learner else 0


cdef hf_status check_hint_count(const LearnerHandle *handle, size_t count) noexcept nogil:
    if count != <size_t>handle.learner.hint_count:
        return make_invalid("count must be the number of hints")
    return make_success()


cdef public hf_status hf_learner_visits(
    hf_learner *learner, int64_t *visits, size_t count
) noexcept nogil:
    cdef LearnerHandle *handle = <LearnerHandle *>learner
    cdef hf_status status = lock_learner(handle, visits != NULL)
    if status.code:
        return status
    status = check_hint_count(handle, count)
    cdef size_t i
    for i in range(0 if status.code else count):
        visits[i] = handle.learner.hints[i].step_count
    return unlock_learner(handle, status)


cdef public hf_status hf_learner_errors(
    hf_learner *learner, double *errors, size_t count
) noexcept nogil:
    cdef LearnerHandle *handle = <LearnerHandle *>learner
    cdef hf_status status = lock_learner(handle, errors != NULL)
    if status.code:
        return status
    status = check_hint_count(handle, count)
    if not status.code:
        status = estimate_errors(&handle.learner, errors)
    return unlock_learner(handle, status)
