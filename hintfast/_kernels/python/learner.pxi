# CompiledLearner: the training loop, and Trace, which records its errors.

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint64_t

from hintfast._kernels.python.callbacks cimport handle_hint_request, handle_schedule_request
from hintfast._kernels.python.exceptions cimport format_status, raise_for_status
from hintfast._kernels.python.hint_conversion cimport convert_hint_spec
from hintfast._kernels.python.ndarrays cimport copy_to_ndarray, get_length, retain_data
from hintfast._kernels.runtime.callback cimport (
    CHECK_INTERRUPT, Callback, Request, is_schedule_request,
)
from hintfast._kernels.runtime.status cimport Status
from hintfast._kernels.sampling.hint_spec cimport HintSpec
from hintfast._kernels.simd.primitives cimport ADAM, CUSTOM_OPTIMIZER, SGD, Matrix
from hintfast._kernels.training cimport learner as learner_kernel
from hintfast._kernels.training.error_estimation cimport compute_hint_gradient, estimate_errors
from hintfast._kernels.training.learner cimport (
    Learner, LearnerSettings, configure_schedule, create_learner, free_learner, register_hint,
)
from hintfast._kernels.training.loop cimport (
    TraceBuffer, exceeds_cosine_steps, reset_step_counters, run_training,
)
from hintfast._kernels.training.optimizer cimport (
    Optimizer, check_optimizer_settings, make_default_optimizer,
)
from hintfast._kernels.training.scheduler cimport Schedule
from hintfast.c_api cimport HF_DIVERGED, HF_INVALID, HF_STOPPED

OPTIMIZER_METHODS = {"sgd": SGD, "adam": ADAM, "custom": CUSTOM_OPTIMIZER}
DEFAULT_OPTIMIZER = make_default_optimizer()
DEFAULT_BATCH_SIZE = learner_kernel.DEFAULT_BATCH_SIZE


def check_optimizer(settings):
    """Raise ValueError unless `settings`, which has the keys of DEFAULT_OPTIMIZER, is valid."""
    cdef Optimizer optimizer = settings
    raise_for_status(check_optimizer_settings(&optimizer), settings)


cdef int handle_learner_request(void *context, Request *request) noexcept with gil:
    cdef CompiledLearner self = <CompiledLearner>context
    try:
        if request.kind == CHECK_INTERRUPT:
            return PyErr_CheckSignals()
        if is_schedule_request(request):
            return handle_schedule_request(request, self.schedule_adapter)
        return handle_hint_request(
            request, self.registrations[request.hint_index], self.learner.network
        )
    except BaseException as error:
        self.pending_exception = error
        return 1


cdef class Trace:
    """The buffers for `capacity` rows, one every `interval` steps, and for one final row."""

    cdef TraceBuffer buffer
    cdef readonly object steps, errors, visits
    cdef Py_ssize_t hint_count

    def __cinit__(self, CompiledLearner owner not None, size_t capacity, int64_t interval):
        owner.check_not_running()
        self.hint_count = owner.learner.hint_count
        self.steps = np.zeros(capacity + 1, np.int64)
        self.errors = np.zeros((capacity + 1, self.hint_count))
        self.visits = np.zeros((capacity + 1, self.hint_count), np.int64)
        self.buffer = TraceBuffer(
            steps=<int64_t *>cnp.PyArray_DATA(self.steps),
            errors=<double *>cnp.PyArray_DATA(self.errors),
            step_counts=<int64_t *>cnp.PyArray_DATA(self.visits),
            row_count=0, capacity=capacity, interval=interval,
            next_step=owner.learner.step + interval,
        )
        reset_step_counters(&owner.learner)

    @property
    def row_count(self):
        return self.buffer.row_count

    def close(self, CompiledLearner owner not None):
        """Record the steps since the last row, if there are any."""
        if owner.learner.step > self.buffer.next_step - self.buffer.interval:
            self.buffer.next_step, self.buffer.capacity = owner.learner.step, len(self.steps)
            owner.run(0, self)


@cython.no_gc_clear
cdef class CompiledLearner:
    cdef Learner learner
    cdef CompiledNetwork network
    cdef CompiledRegularizer regularizer
    cdef list registrations
    cdef list references  # per hint, the arrays that the kernel points into
    cdef object schedule_adapter, pending_exception
    cdef bint is_running

    def __cinit__(
        self, CompiledNetwork network not None, Schedule schedule, schedule_adapter,
        Optimizer optimizer, batch_size, threads, uint64_t seed,
    ):
        cdef LearnerSettings settings = LearnerSettings(
            schedule=schedule, optimizer=optimizer, batch_size=min(batch_size, 1 << 30),
            thread_count=min(threads, 1 << 30), seed=seed,
            callback=Callback(handle_learner_request, <void *>self, 0),
        )
        self.network, self.schedule_adapter = network, schedule_adapter
        self.registrations, self.references = [], []
        raise_for_status(
            create_learner(&self.learner, &network.network, &settings),
            {"batch_size": batch_size, "threads": threads},
        )

    def __dealloc__(self):
        free_learner(&self.learner)

    @property
    def step(self):
        return self.learner.step

    cdef int check_not_running(self) except -1:
        if self.is_running:
            raise RuntimeError(
                "The learner is in the middle of a step. A hint, schedule or optimizer must not "
                "call it; use run(callback=...) for that."
            )
        return 0

    cdef int begin_call(self) except -1:
        self.check_not_running()
        self.is_running = True
        return 0

    cdef int end_call(self, Status status) except -1:
        self.is_running = False
        if status.code == HF_STOPPED:
            error, self.pending_exception = self.pending_exception, None
            raise error
        if not status.code or status.hint < 0:
            return raise_for_status(status, None)
        registration = self.registrations[status.hint]
        if status.code == HF_DIVERGED:
            raise FloatingPointError(
                f"Training diverged on the hint {registration.name!r} at step {self.learner.step}: "
                "its error or update is not finite. The network keeps its last finite weights. "
                "Lower the learning rate or standardize the data."
            )
        return self.raise_for_hint(status, registration)

    cdef int raise_for_hint(self, Status status, registration) except -1:
        if status.code != HF_INVALID:
            return raise_for_status(status, None)
        spec = registration.spec
        values = vars(spec) | {
            "targets": spec.reference_values, "partners": spec.paired_points,
            "symmetries": spec.generators, "batch_size": self.learner.settings.batch_size,
        }
        raise ValueError(
            f"The hint {registration.name!r} cannot be used: {format_status(status, values)}."
        )

    def set_hint(self, Py_ssize_t index, registration):
        """Replace the hint at `index`, or append one if `index` is the number of hints."""
        cdef HintSpec spec
        cdef list references = []
        convert_hint_spec(&spec, registration.spec, self.learner.network, references)
        self.check_not_running()
        self.raise_for_hint(register_hint(&self.learner, index, &spec), registration)
        self.registrations[index:index + 1] = [registration]
        self.references[index:index + 1] = [references]

    def set_weights(self, weights):
        """Set the schedule's frequencies or weights, or its defaults for None."""
        cdef list references = []
        cdef Py_ssize_t count = get_length(weights)
        cdef double *data = <double *>retain_data(weights, cnp.NPY_FLOAT64, count, references)
        self.check_not_running()
        raise_for_status(configure_schedule(&self.learner, data, count), None)

    def set_regularizer(
        self, CompiledRegularizer regularizer not None, int64_t interval, double step_scale
    ):
        """Apply the regularizer after every `interval` steps, with a step size of step_scale times
        the current learning rate."""
        if interval < 1:
            raise ValueError(f"interval must be at least 1, got {interval}.")
        self.check_not_running()
        self.regularizer, self.learner.regularizer = regularizer, &regularizer.regularizer
        self.learner.regularizer_interval, self.learner.regularizer_scale = interval, step_scale

    def check_step_count(self, int64_t step_count):
        """Raise ValueError if a run of step_count steps would pass the optimizer's cosine_steps."""
        if exceeds_cosine_steps(&self.learner, step_count):
            raise ValueError(
                f"A run of {step_count} steps from step {self.learner.step} would pass the "
                f"optimizer's cosine_steps={self.learner.settings.optimizer.cosine_steps}, where "
                "the learning rate reaches 0. Set cosine_steps to the total number of steps of all "
                "runs, or to 0 for a constant learning rate."
            )

    def run(self, int64_t step_count, Trace trace not None):
        cdef Status status
        if trace.hint_count != self.learner.hint_count:
            raise RuntimeError("A hint was added during a run.")
        self.begin_call()
        with nogil:
            status = run_training(&self.learner, step_count, &trace.buffer)
        self.end_call(status)

    def estimate_errors(self):
        cdef Status status
        errors = np.zeros(self.learner.hint_count)
        cdef double *data = <double *>cnp.PyArray_DATA(errors)
        self.begin_call()
        with nogil:
            status = estimate_errors(&self.learner, data)
        self.end_call(status)
        return errors

    def compute_error_and_gradient(self, bint exact):
        """Evaluate the last hint: over all its examples if `exact`, and otherwise on one batch."""
        cdef double error = 0
        cdef Status status
        cdef Py_ssize_t count = self.learner.network.parameter_count
        self.begin_call()
        with nogil:
            status = compute_hint_gradient(
                &self.learner, self.learner.hint_count - 1, exact, &error
            )
        self.end_call(status)
        cdef Matrix gradient = Matrix(self.learner.workspace.gradients[0], 1, count, count)
        return error, copy_to_ndarray(&gradient, self.learner.network.simd.element_size)[0]
