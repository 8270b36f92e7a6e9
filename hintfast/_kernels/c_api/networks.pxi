# hf_network and hf_workspace: parameters, predictions and Jacobians.

from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport fabs
from libc.stdlib cimport calloc, free

from hintfast cimport c_api
from hintfast._kernels.c_api.handles cimport (
    NetworkHandle, WorkspaceHandle, check_workspace, create_workspace, release_network,
    retain_network, try_lock_network, unlock_network,
)
from hintfast._kernels.network.inference cimport (
    JACOBIAN, OUTPUTS, ResultKind, get_result_width, get_workspace_size,
)
from hintfast._kernels.network.network cimport (
    LINEAR, MAX_DEPTH, MAX_THREADS, SIGMOID, SOFTMAX, Architecture, Link, Network, create_network,
    initialize_weights,
)
from hintfast._kernels.network.parallel_inference cimport InferenceJob, run_parallel_inference
from hintfast._kernels.runtime.arrays cimport read_element, write_element
from hintfast._kernels.runtime.status cimport (
    make_busy, make_invalid, make_no_memory, make_null_pointer, make_success,
)
from hintfast._kernels.runtime.table cimport Table
from hintfast._kernels.simd.primitives cimport RELU, SILU, TANH, Activation
from hintfast.c_api cimport hf_network, hf_network_settings, hf_status, hf_workspace


cdef const Network *get_network(const hf_network *network) noexcept nogil:
    return &(<const NetworkHandle *>network).network


cdef public hf_network_settings hf_default_network_settings() noexcept nogil:
    return hf_network_settings(c_api.HF_TANH, c_api.HF_LINEAR, c_api.HF_FLOAT32, 0)


cdef public hf_status hf_network_create(
    const size_t *layers, size_t layer_count, const hf_network_settings *settings,
    hf_network **network,
) noexcept nogil:
    cdef Activation[3] activations = [TANH, RELU, SILU]  # indexed by hf_activation
    cdef Link[3] links = [LINEAR, SIGMOID, SOFTMAX]  # indexed by hf_output
    if network:
        network[0] = NULL
    if not (layers and settings and network):
        return make_null_pointer()
    if <size_t>settings.activation >= sizeof(activations) // sizeof(Activation):
        return make_invalid("activation is unknown")
    if <size_t>settings.output >= sizeof(links) // sizeof(Link):
        return make_invalid("output is unknown")
    cdef Architecture architecture = Architecture(
        widths=<const Py_ssize_t *>layers, layer_count=min(layer_count, <size_t>MAX_DEPTH + 2),
        activation=activations[<int>settings.activation], link=links[<int>settings.output],
        element_size=settings.dtype, member_count=1, has_skip_connection=False,
    )
    cdef NetworkHandle *handle = retain_network(<NetworkHandle *>calloc(1, sizeof(NetworkHandle)))
    if not handle:
        return make_no_memory()
    cdef hf_status status = create_network(&handle.network, &architecture)
    if status.code:
        release_network(handle)
        return status
    initialize_weights(&handle.network, settings.seed)
    network[0] = <hf_network *>handle
    return status


cdef public void hf_network_free(hf_network *network) noexcept nogil:
    release_network(<NetworkHandle *>network)


cdef public size_t hf_network_parameter_count(const hf_network *network) noexcept nogil:
    return get_network(network).parameter_count if network else 0


cdef hf_status check_parameter_array(
    const hf_network *network, const double *parameters, size_t count
) noexcept nogil:
    if not (network and parameters):
        return make_null_pointer()
    if count != hf_network_parameter_count(network):
        return make_invalid("count must be hf_network_parameter_count(network)")
    return make_success()


cdef public hf_status hf_network_get_parameters(
    const hf_network *network, double *parameters, size_t count
) noexcept nogil:
    cdef hf_status status = check_parameter_array(network, parameters, count)
    if status.code:
        return status
    cdef const Network *source = get_network(network)
    cdef size_t i
    for i in range(count):
        parameters[i] = read_element(source.parameters, i, source.simd.element_size)
    return status


cdef public hf_status hf_network_set_parameters(
    hf_network *network, const double *parameters, size_t count
) noexcept nogil:
    cdef hf_status status = check_parameter_array(network, parameters, count)
    if status.code:
        return status
    cdef const Network *target = get_network(network)
    cdef size_t i
    for i in range(count):
        if not fabs(parameters[i]) <= (FLT_MAX if target.simd.element_size == 4 else DBL_MAX):
            return make_invalid("parameters must be finite in the network's dtype")
    if not try_lock_network(<NetworkHandle *>network):
        return make_busy()
    for i in range(count):
        write_element(target.parameters, i, target.simd.element_size, parameters[i])
    unlock_network(<NetworkHandle *>network)
    return status


cdef public hf_status hf_workspace_create(
    const hf_network *network, size_t threads, hf_workspace **workspace
) noexcept nogil:
    if workspace:
        workspace[0] = NULL
    if not (network and workspace):
        return make_null_pointer()
    if not 1 <= threads <= MAX_THREADS:
        return make_invalid("threads must be 1 to 256")
    return create_workspace(
        <NetworkHandle *>network, threads,
        get_workspace_size(get_network(network), 1 << 30, JACOBIAN),
        get_result_width(get_network(network), JACOBIAN), workspace,
    )


cdef public void hf_workspace_free(hf_workspace *workspace) noexcept nogil:
    if workspace:
        release_network((<WorkspaceHandle *>workspace).network)
    free(workspace)


cdef inline hf_status infer_rows(
    const hf_network *network, hf_workspace *workspace, const void *x, size_t row_count, void *out,
    Py_ssize_t element_size, ResultKind kind,
) noexcept nogil:
    cdef WorkspaceHandle *handle = <WorkspaceHandle *>workspace
    if not (network and handle and x and out):
        return make_null_pointer()
    cdef hf_status status = check_workspace(handle, <const NetworkHandle *>network, 0, row_count)
    if status.code:
        return status
    cdef const Network *model = get_network(network)
    if model.simd.element_size != element_size:
        return make_invalid("the suffix _f32 or _f64 must match the network's dtype")
    cdef InferenceJob job = InferenceJob(
        network=model, table=Table(x, row_count, model.input_count, element_size), kind=kind,
        out=out, workspaces=handle.buffer, workspace_size=handle.bytes_per_thread,
    )
    return run_parallel_inference(&job, handle.thread_count)


cdef public hf_status hf_predict_f32(
    const hf_network *network, hf_workspace *workspace, const float *x, size_t rows, float *y
) noexcept nogil:
    return infer_rows(network, workspace, x, rows, y, 4, OUTPUTS)


cdef public hf_status hf_predict_f64(
    const hf_network *network, hf_workspace *workspace, const double *x, size_t rows, double *y
) noexcept nogil:
    return infer_rows(network, workspace, x, rows, y, 8, OUTPUTS)


cdef public hf_status hf_jacobian_f32(
    const hf_network *network, hf_workspace *workspace, const float *x, size_t rows,
    float *jacobian,
) noexcept nogil:
    return infer_rows(network, workspace, x, rows, jacobian, 4, JACOBIAN)


cdef public hf_status hf_jacobian_f64(
    const hf_network *network, hf_workspace *workspace, const double *x, size_t rows,
    double *jacobian,
) noexcept nogil:
    return infer_rows(network, workspace, x, rows, jacobian, 8, JACOBIAN)
