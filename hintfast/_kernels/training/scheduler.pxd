# cython: cdivision=True
"""Selection of the hint for each step, and the per-hint statistics that the schedules use."""

from libc.math cimport INFINITY, NAN, isnan, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from hintfast._kernels.runtime.arena cimport Arena, arena_allocate, commit_arena, make_arena
from hintfast._kernels.runtime.arrays cimport read_element
from hintfast._kernels.runtime.callback cimport (
    ESTIMATE_ERROR, GET_FREQUENCIES, SCHEDULING, SELECT_HINT, Callback, Request, RequestKind,
    invoke_callback,
)
from hintfast._kernels.runtime.random cimport derive_key, sample_uniform
from hintfast._kernels.runtime.status cimport (
    Status, make_invalid, make_no_memory, make_stopped, make_success,
)
from hintfast._kernels.simd.primitives cimport Matrix


cdef enum ScheduleKind:
    SIMPLE_ROTATION
    WEIGHTED_ROTATION
    MAXIMUM_WEIGHTED_ERROR  # with weights of 1, this is the maximum error schedule
    ADAPTIVE_MINIMIZATION
    CUSTOM_SCHEDULE


cdef enum:
    SKETCH_SIZE = 64  # the number of gradient entries that approximate the gradient's direction


cdef struct Schedule:
    ScheduleKind kind
    bint stochastic
    bint has_callback  # it gives the frequencies, the estimate of the true error, or the next hint


cdef struct HintStatistics:
    bint is_enabled  # False if the hint's own weight is 0: no built-in schedule selects it
    bint is_loss
    double weight  # its frequency in a weighted rotation, or the weight of its error
    double credit  # the steps it is due in a weighted rotation, minus those it has had
    double slow_error  # an exponential moving average of its error
    double priority  # slow_error ** (1 / 4)
    double redundancy  # 1 + the sum of its gradient's positive cosine similarities with other hints
    int64_t last_selected_step, last_evaluated_step
    float mean_sketch[SKETCH_SIZE]  # an exponential moving average of its normalized sketches
    float direction[SKETCH_SIZE]  # mean_sketch, normalized


cdef struct Scheduler:
    Schedule schedule
    Py_ssize_t hint_count, enabled_count
    uint64_t key
    int64_t next_refresh_step
    double *errors  # a fast exponential moving average of each hint's error; NaN until evaluated
    double *frequencies  # scratch
    HintStatistics *hints
    void *allocation


cdef inline bint uses_errors(const Schedule *schedule) noexcept nogil:
    return schedule.kind not in (SIMPLE_ROTATION, WEIGHTED_ROTATION)


cdef inline bint uses_default_estimate(const Schedule *schedule) noexcept nogil:
    return schedule.kind == ADAPTIVE_MINIMIZATION and not schedule.has_callback


cdef inline void allocate_scheduler_buffers(Scheduler *scheduler, Arena *arena) noexcept nogil:
    cdef Py_ssize_t hint_count = scheduler.hint_count
    scheduler.errors = <double *>arena_allocate(arena, hint_count, sizeof(double))
    scheduler.frequencies = <double *>arena_allocate(arena, hint_count, sizeof(double))
    scheduler.hints = <HintStatistics *>arena_allocate(arena, hint_count, sizeof(HintStatistics))


cdef inline Status create_scheduler(
    Scheduler *scheduler, const Schedule *schedule, Py_ssize_t hint_count, uint64_t key,
    int64_t step,
) noexcept nogil:
    """All hints start enabled, with a weight of 1."""
    cdef Arena arena = make_arena(NULL)
    cdef Py_ssize_t i
    memset(scheduler, 0, sizeof(Scheduler))
    scheduler.schedule, scheduler.key = schedule[0], key
    scheduler.hint_count = scheduler.enabled_count = hint_count
    allocate_scheduler_buffers(scheduler, &arena)
    scheduler.allocation = commit_arena(&arena)
    if not scheduler.allocation:
        return make_no_memory()
    allocate_scheduler_buffers(scheduler, &arena)
    for i in range(hint_count):
        scheduler.errors[i] = NAN
        scheduler.hints[i].is_enabled = True
        scheduler.hints[i].weight = scheduler.hints[i].redundancy = 1
        scheduler.hints[i].last_selected_step = step - 1
    return make_success()


cdef inline void free_scheduler(Scheduler *scheduler) noexcept nogil:
    free(scheduler.allocation)
    scheduler.allocation = NULL


cdef inline Status set_explicit_weights(
    Scheduler *scheduler, const double *weights, Py_ssize_t weight_count
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    if weight_count != scheduler.hint_count:
        return make_invalid("the schedule needs one frequency or weight for each hint")
    for i in range(weight_count):
        total += weights[i] * scheduler.hints[i].is_enabled if weights[i] >= 0 else NAN
    if total == 0 and scheduler.enabled_count < weight_count:
        return make_invalid("the schedule gives 0 to every hint whose own weight is positive")
    if not 0 < total < INFINITY:
        return make_invalid("frequencies or weights must be finite, not negative, and not all zero")
    if scheduler.schedule.kind != WEIGHTED_ROTATION:
        total = 1
    for i in range(weight_count):
        scheduler.hints[i].weight = weights[i] / total if scheduler.hints[i].is_enabled else 0
    return make_success()


cdef inline Status set_schedule_weights(
    Scheduler *scheduler, const double *weights, Py_ssize_t weight_count
) noexcept nogil:
    """Set the frequencies of a weighted rotation, or the weights of the errors. If `weights` is
    NULL, frequencies are equal, except that the losses together get at least half of the steps."""
    cdef Py_ssize_t i, loss_count = 0
    if weights:
        return set_explicit_weights(scheduler, weights, weight_count)
    if scheduler.schedule.kind != WEIGHTED_ROTATION or not scheduler.hint_count:
        return make_success()
    for i in range(scheduler.hint_count):
        loss_count += scheduler.hints[i].is_loss and scheduler.hints[i].is_enabled
    for i in range(scheduler.hint_count):
        scheduler.frequencies[i] = max(
            loss_count, scheduler.enabled_count - loss_count if scheduler.hints[i].is_loss else 1
        )
    return set_explicit_weights(scheduler, scheduler.frequencies, scheduler.hint_count)


cdef inline Py_ssize_t select_round_robin(const Scheduler *scheduler, int64_t step) noexcept nogil:
    cdef Py_ssize_t i = 0, remaining = step % scheduler.enabled_count
    if scheduler.enabled_count == scheduler.hint_count:
        return remaining
    while remaining or not scheduler.hints[i].is_enabled:
        remaining -= scheduler.hints[i].is_enabled
        i += 1
    return i


cdef inline Py_ssize_t select_weighted_round_robin(Scheduler *scheduler) noexcept nogil:
    """Smooth weighted round robin: add each frequency to its credit, and select the largest."""
    cdef Py_ssize_t i, best = -1
    cdef HintStatistics *hints = scheduler.hints
    for i in range(scheduler.hint_count):
        hints[i].credit += hints[i].weight
        # The tolerance keeps rounding errors from breaking a tie.
        if hints[i].weight > 0 and (best < 0 or hints[i].credit > hints[best].credit + 1e-9):
            best = i
    hints[best].credit -= 1
    return best


cdef inline Py_ssize_t sample_by_frequency(const Scheduler *scheduler, int64_t step) noexcept nogil:
    cdef double remaining = sample_uniform(derive_key(scheduler.key, step))
    cdef Py_ssize_t i, selected = 0
    for i in range(scheduler.hint_count):
        if remaining >= 0 and scheduler.hints[i].weight > 0:
            selected = i
        remaining -= scheduler.hints[i].weight
    return selected


cdef inline Py_ssize_t select_maximum_error(const Scheduler *scheduler) noexcept nogil:
    cdef Py_ssize_t i, best = select_round_robin(scheduler, 0)
    for i in range(best + 1, scheduler.hint_count):
        if scheduler.hints[i].is_enabled and (
            scheduler.hints[i].weight * scheduler.errors[i]
            > scheduler.hints[best].weight * scheduler.errors[best]
        ):
            best = i
    return best


cdef inline double compute_base_priority(const Scheduler *scheduler) noexcept nogil:
    """Return the priority that every hint gets besides its own: half the mean, and never 0."""
    cdef Py_ssize_t i
    cdef double total = 1e-100
    for i in range(scheduler.hint_count):
        total += scheduler.hints[i].priority if scheduler.hints[i].is_enabled else 0
    return total / (2 * scheduler.enabled_count)


cdef inline double compute_estimate_term(
    const HintStatistics *hint, double base_priority, int64_t step
) noexcept nogil:
    """Return one hint's term in the default estimate of the true error, which is their sum.

    The fourth root in the priority keeps label noise from dominating. The term grows with the steps
    since the hint was selected, which prevents starvation. Hints with similar gradients measure the
    same error, so the redundancy divides it among them.
    """
    return (hint.priority + base_priority) * (step - hint.last_selected_step) / hint.redundancy


cdef inline Request make_schedule_request(
    const Scheduler *scheduler, RequestKind kind, int64_t step, Py_ssize_t hint_index
) noexcept nogil:
    cdef Py_ssize_t hint_count = scheduler.hint_count
    return Request(
        kind=kind, hint_index=hint_index, transform_index=0, block_count=0, step=step,
        stream=SCHEDULING, seed=0, input=Matrix(scheduler.errors, 1, hint_count, hint_count),
        output=Matrix(scheduler.frequencies, 1, hint_count, hint_count), result=0,
    )


cdef inline Status select_by_adaptive_minimization(
    const Scheduler *scheduler, const Callback *callback, int64_t step, Py_ssize_t *selected
) noexcept nogil:
    """Select the hint whose omission gives the smallest estimate of the true error."""
    cdef Py_ssize_t i
    cdef double estimate, minimum = INFINITY, base_priority = compute_base_priority(scheduler)
    cdef Request request
    selected[0] = select_round_robin(scheduler, 0)
    if scheduler.enabled_count == 1:
        return make_success()
    for i in range(scheduler.hint_count):
        if not scheduler.hints[i].is_enabled:
            continue
        if scheduler.schedule.has_callback:
            request = make_schedule_request(scheduler, ESTIMATE_ERROR, step, i)
            if not invoke_callback(callback, &request):
                return make_stopped()
            estimate = request.result
            if isnan(estimate):
                return make_invalid("the schedule's estimate returned NaN")
        else:  # the sum of all terms is the same for every i, so it is left out
            estimate = -compute_estimate_term(&scheduler.hints[i], base_priority, step)
        if estimate < minimum:
            minimum, selected[0] = estimate, i
    return make_success()


cdef inline Status request_frequencies(
    Scheduler *scheduler, const Callback *callback, int64_t step
) noexcept nogil:
    cdef Request request = make_schedule_request(scheduler, GET_FREQUENCIES, step, 0)
    if not invoke_callback(callback, &request):
        return make_stopped()
    return set_explicit_weights(scheduler, scheduler.frequencies, scheduler.hint_count)


cdef inline Status request_hint_index(
    const Scheduler *scheduler, const Callback *callback, int64_t step, Py_ssize_t *selected
) noexcept nogil:
    cdef Request request = make_schedule_request(scheduler, SELECT_HINT, step, 0)
    if not invoke_callback(callback, &request):
        return make_stopped()
    if not 0 <= request.result < scheduler.hint_count:
        return make_invalid("the schedule selected an index that has no hint")
    selected[0] = <Py_ssize_t>request.result
    return make_success()


cdef inline Status select_hint(
    Scheduler *scheduler, const Callback *callback, int64_t step, Py_ssize_t *selected
) noexcept nogil:
    cdef const Schedule *schedule = &scheduler.schedule
    cdef Status status = make_success()
    if schedule.kind == SIMPLE_ROTATION:
        selected[0] = select_round_robin(scheduler, step)
    elif schedule.kind == WEIGHTED_ROTATION:
        if schedule.has_callback:
            status = request_frequencies(scheduler, callback, step)
        if status.code:
            return status
        if schedule.stochastic:
            selected[0] = sample_by_frequency(scheduler, step)
        else:
            selected[0] = select_weighted_round_robin(scheduler)
    elif schedule.kind == MAXIMUM_WEIGHTED_ERROR:
        selected[0] = select_maximum_error(scheduler)
    elif schedule.kind == ADAPTIVE_MINIMIZATION:
        return select_by_adaptive_minimization(scheduler, callback, step, selected)
    elif schedule.kind == CUSTOM_SCHEDULE:
        return request_hint_index(scheduler, callback, step, selected)
    else:
        return make_invalid("the schedule kind is unknown")
    return status


cdef inline Py_ssize_t find_stale_hint(Scheduler *scheduler, int64_t step) noexcept nogil:
    """Return a hint whose error is unknown or, every few steps, the one evaluated longest ago.
    Return -1 if none is due. Without this, a hint with a small error would never be reevaluated."""
    cdef const HintStatistics *hints = scheduler.hints
    cdef Py_ssize_t i, oldest = -1, monitored_count = 0
    for i in range(scheduler.hint_count):
        if not (hints[i].is_enabled or scheduler.schedule.has_callback):  # it receives all errors
            continue
        if isnan(scheduler.errors[i]):
            return i
        monitored_count += 1
        if oldest < 0 or hints[i].last_evaluated_step < hints[oldest].last_evaluated_step:
            oldest = i
    if uses_default_estimate(&scheduler.schedule):  # it selects every hint regularly
        return -1
    if step < scheduler.next_refresh_step or (
        step - hints[oldest].last_evaluated_step < 2 * monitored_count
    ):
        return -1
    scheduler.next_refresh_step = step + 8
    return oldest


cdef inline void record_error(
    Scheduler *scheduler, Py_ssize_t index, int64_t step, double error
) noexcept nogil:
    cdef HintStatistics *hint = &scheduler.hints[index]
    if isnan(scheduler.errors[index]):
        scheduler.errors[index] = hint.slow_error = error
    scheduler.errors[index] += (error - scheduler.errors[index]) / 2
    hint.slow_error += (error - hint.slow_error) / 32
    hint.priority = sqrt(sqrt(max(hint.slow_error, 0.0)))  # a custom hint's error may be negative
    hint.last_evaluated_step = step


cdef inline float dot_sketches(const float *a, const float *b) noexcept nogil:
    cdef Py_ssize_t i, lane
    cdef float sums[4]  # explicit partial sums let the compiler vectorize without reassociating
    sums[:] = [0, 0, 0, 0]
    for i in range(0, SKETCH_SIZE, 4):
        for lane in range(4):
            sums[lane] += a[i + lane] * b[i + lane]
    return sums[0] + sums[1] + sums[2] + sums[3]


cdef inline void normalize_sketch(const float *sketch, float *out) noexcept nogil:
    """Write zeros if the squared norm underflows or overflows."""
    cdef Py_ssize_t i
    cdef float squared_norm = dot_sketches(sketch, sketch)
    cdef float scale = <float>(1 / sqrt(squared_norm)) if 0 < squared_norm < INFINITY else 0
    for i in range(SKETCH_SIZE):
        out[i] = sketch[i] * scale if scale else 0


cdef inline void record_gradient(
    Scheduler *scheduler, Py_ssize_t index, const void *gradient, Py_ssize_t length,
    Py_ssize_t element_size,
) noexcept nogil:
    """Update the hint's redundancy from evenly spaced entries of its gradient.

    The gradient of one batch is mostly noise, so moving averages are compared instead.
    """
    cdef HintStatistics *hint = &scheduler.hints[index]
    cdef Py_ssize_t i, entry_count = min(length, <Py_ssize_t>SKETCH_SIZE)
    # An odd stride avoids aliasing with the layer widths, which are usually even.
    cdef Py_ssize_t stride = max((length - 1) // entry_count - 1 | 1, 1)
    cdef float sketch[SKETCH_SIZE]
    for i in range(SKETCH_SIZE):
        sketch[i] = (
            <float>read_element(gradient, length - 1 - i * stride, element_size)
            if i < entry_count else 0
        )
    normalize_sketch(sketch, sketch)
    for i in range(SKETCH_SIZE):
        hint.mean_sketch[i] += (sketch[i] - hint.mean_sketch[i]) / 64
    normalize_sketch(hint.mean_sketch, hint.direction)
    hint.redundancy = 1
    for i in range(scheduler.hint_count):
        if i != index and scheduler.hints[i].is_enabled:
            hint.redundancy += max(dot_sketches(hint.direction, scheduler.hints[i].direction), 0)
