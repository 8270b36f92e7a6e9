# cython: cdivision=True
"""One microbatch: sampling, the forward pass, the error, and its gradient at the logits."""

from libc.stdint cimport uint64_t

from hintfast._kernels.network.batch cimport Batch
from hintfast._kernels.network.forward cimport compute_logits
from hintfast._kernels.network.links cimport apply_link, backpropagate_link, convert_to_log_softmax
from hintfast._kernels.network.network cimport Network
from hintfast._kernels.objectives.evaluation cimport evaluate_objective
from hintfast._kernels.objectives.kinds cimport (
    CLASS_TARGETS, IS_ONE_SIDED, MAX_FORMULA_POINTS, USES_CALLBACK, USES_LOGITS, Operands,
)
from hintfast._kernels.runtime.arrays cimport get_address
from hintfast._kernels.runtime.callback cimport (
    COMPUTE_ERROR, RandomStream, Request, invoke_callback,
)
from hintfast._kernels.runtime.random cimport derive_key, sample_uniform
from hintfast._kernels.runtime.real cimport real
from hintfast._kernels.runtime.status cimport Status, make_stopped, make_success
from hintfast._kernels.sampling.context cimport SamplingContext, make_hint_request
from hintfast._kernels.sampling.hint cimport Hint, is_loss
from hintfast._kernels.sampling.hint_spec cimport EXPLICIT_ROWS, HintSpec
from hintfast._kernels.sampling.sampler cimport sample_examples
from hintfast._kernels.simd.primitives cimport Matrix
from hintfast._kernels.training.compaction cimport drop_satisfied_examples
from hintfast._kernels.training.learner cimport HintState, Learner


cdef inline const Hint *sample_data_source(const Learner *learner, uint64_t key) noexcept nogil:
    """Return one of the losses, with a probability proportional to its row count."""
    cdef double remaining = sample_uniform(key) * learner.data_row_count
    cdef const Hint *hint = NULL
    cdef Py_ssize_t i
    for i in range(learner.hint_count):
        if is_loss(&learner.hints[i].hint):
            hint = &learner.hints[i].hint
            remaining -= hint.row_count
            if remaining < 0:
                break
    return hint


cdef inline SamplingContext make_sampling_context(
    const Learner *learner, Py_ssize_t hint_index, RandomStream stream, Py_ssize_t microbatch_id
) noexcept nogil:
    """The random key depends only on the seed, stream, hint_index, step and microbatch_id."""
    cdef const HintState *state = &learner.hints[hint_index]
    cdef uint64_t key = derive_key(learner.settings.seed, 1 + stream + 4 * (hint_index + 1))
    key = derive_key(derive_key(key, learner.step), microbatch_id)
    cdef const Hint *row_source = NULL
    if state.depends_on_data:
        row_source = sample_data_source(learner, key)
    elif state.hint.spec.source == EXPLICIT_ROWS:
        row_source = &state.hint
    return SamplingContext(
        network=learner.network, callback=&learner.settings.callback, hint=&state.hint,
        domain=&state.domain, row_source=row_source, hint_index=hint_index, step=learner.step,
        stream=stream, key=key, start_row=-1, group_element=-1,
    )


cdef inline void clip_to_huber_gradient(
    const Operands *operands, real *gradients, double huber_delta
) noexcept nogil:
    """Clip the gradients of a squared error to their value at a residual of huber_delta."""
    cdef const real *weights = <const real *>operands.weights
    cdef real unweighted_limit = <real>(2 * huber_delta * operands.scale), limit
    cdef Py_ssize_t i
    for i in range(operands.count):
        limit = unweighted_limit * weights[i] if weights else unweighted_limit
        gradients[i] = max(min(gradients[i], limit), -limit)


cdef inline Status compute_built_in_error(
    const SamplingContext *context, Batch *batch, double example_weight
) noexcept nogil:
    cdef const Network *network = context.network
    cdef const HintSpec *spec = &context.hint.spec
    cdef Py_ssize_t element_size = network.simd.element_size, point, offset
    cdef Operands operands
    operands.count = batch.example_count * network.output_count
    operands.points_per_example = spec.points_per_example
    operands.scale = example_weight / context.hint.output_count
    for point in range(MAX_FORMULA_POINTS):
        offset = operands.count * point if point < spec.points_per_example else 0
        operands.outputs[point] = get_address(batch.outputs, offset, element_size)
        operands.gradients[point] = get_address(batch.output_gradients, offset, element_size)
    operands.logits = batch.logits
    operands.references[0], operands.references[1] = batch.references[0], batch.references[1]
    operands.weights = batch.error_weights if spec.sample_weights or spec.outputs else NULL
    if context.hint.traits.reference == CLASS_TARGETS and element_size == 4:
        convert_to_log_softmax(network, batch, <float *>batch.logits)
    elif context.hint.traits.reference == CLASS_TARGETS:
        convert_to_log_softmax(network, batch, <double *>batch.logits)
    cdef Status status = evaluate_objective(network.simd, spec.kind, &operands, &batch.error)
    if spec.huber_delta and element_size == 4:
        clip_to_huber_gradient(&operands, <float *>batch.output_gradients, spec.huber_delta)
    elif spec.huber_delta:
        clip_to_huber_gradient(&operands, <double *>batch.output_gradients, spec.huber_delta)
    return status


cdef inline Status request_custom_error(
    const SamplingContext *context, Batch *batch, double example_weight
) noexcept nogil:
    cdef Py_ssize_t width = context.network.output_count
    cdef Request request = make_hint_request(
        context, COMPUTE_ERROR, 0, context.hint.spec.points_per_example,
        Matrix(batch.outputs, batch.point_count, width, width),
        Matrix(batch.output_gradients, batch.point_count, width, width),
    )
    if not invoke_callback(context.callback, &request):
        return make_stopped()
    batch.error = request.result * batch.example_count * example_weight
    return make_success()


cdef inline Status evaluate_microbatch(
    const SamplingContext *context, Batch *batch, Py_ssize_t example_count, double example_weight,
    bint needs_gradient,
) noexcept nogil:
    """Set batch.error to example_weight times the summed error of newly sampled examples. The
    examples that remain in the batch afterwards are those that need a backward pass."""
    cdef const Network *network = context.network
    cdef int flags = context.hint.traits.flags
    cdef Status status = sample_examples(context, batch, example_count)
    if status.code:
        return status
    compute_logits(network, batch)
    status = apply_link(network, batch)
    if status.code:
        return status
    if flags & USES_CALLBACK:
        status = request_custom_error(context, batch, example_weight)
    else:
        status = compute_built_in_error(context, batch, example_weight)
    # Built-in errors are non-negative, so an error of 0 is a minimum and has no gradient.
    if status.code or not needs_gradient or (batch.error == 0 and not flags & USES_CALLBACK):
        batch.example_count = 0
        return status
    if not flags & USES_LOGITS:
        status = backpropagate_link(network, batch)
    if flags & IS_ONE_SIDED:
        drop_satisfied_examples(network, batch)
    return status
