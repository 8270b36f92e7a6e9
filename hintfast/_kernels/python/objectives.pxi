# The objectives on NumPy arrays, for hintfast.kernels.

cimport numpy as cnp

from hintfast._kernels.objectives.array_evaluation cimport (
    ArrayEvaluation, initialize_evaluation, run_evaluation, set_scalar_reference,
)
from hintfast._kernels.objectives.evaluation cimport ERROR_BLOCK_SIZE
from hintfast._kernels.objectives.kinds cimport (
    OBJECTIVE_KIND_COUNT, ObjectiveKind, ObjectiveTraits, count_references, get_traits,
)
from hintfast._kernels.python.exceptions cimport format_status
from hintfast._kernels.python.ndarrays cimport cast_to_contiguous, get_type_number, is_float_array
from hintfast._kernels.runtime.status cimport Status
from hintfast._kernels.simd.primitives cimport select_kernels


cdef enum:
    MAX_SMALL_ARRAY_SIZE = 16 * ERROR_BLOCK_SIZE


cdef dict list_objective_kinds():
    cdef int kind, kind_count = OBJECTIVE_KIND_COUNT
    return {get_traits(<ObjectiveKind>kind).name.decode(): kind for kind in range(kind_count)}


OBJECTIVE_KINDS = list_objective_kinds()


cdef object match_array(values, template, Py_ssize_t element_size):
    """Check that `values` has the template's shape, and cast it to a contiguous array."""
    if not cnp.PyArray_SAMESHAPE(values, template):
        raise ValueError(
            f"The arguments have different shapes: {template.shape} and {values.shape}."
        )
    if cnp.PyArray_ITEMSIZE(values) == element_size and cnp.PyArray_IS_C_CONTIGUOUS(values):
        return values
    return cast_to_contiguous(values, element_size)


cdef object ensure_float_array(values, convert):
    if is_float_array(values):
        return values
    values = convert(values, "Each argument")
    if not is_float_array(values):
        raise TypeError(f"convert must return an aligned float array, got {values!r}.")
    return values


cdef list allocate_gradients(template, Py_ssize_t array_count, int type_number):
    cdef cnp.npy_intp[2] shape = [array_count, cnp.PyArray_SIZE(template)]
    if array_count > 1 and shape[1] > MAX_SMALL_ARRAY_SIZE:
        # One allocation: after two large frees glibc trims the heap, and the next call page-faults.
        return [row.reshape(template.shape) for row in cnp.PyArray_EMPTY(2, shape, type_number, 0)]
    return [
        cnp.PyArray_EMPTY(cnp.PyArray_NDIM(template), cnp.PyArray_DIMS(template), type_number, 0)
        for _ in range(array_count)
    ]


def compute_objective(int kind, list outputs not None, list references not None, convert):
    """Return the mean error, followed by its gradient with respect to each array in `outputs`.

    The dtype is float32 if all outputs are, and otherwise float64. A reference may be a scalar.
    ``convert(values, argument_name)`` is called for arguments that are not float arrays.
    """
    cdef ObjectiveTraits traits = get_traits(<ObjectiveKind>kind)
    cdef ArrayEvaluation evaluation
    cdef Status status
    cdef double error = 0
    cdef Py_ssize_t i, element_size = 4
    if not 1 <= len(outputs) == traits.points_per_example or (
        len(references) != count_references(&traits)
    ):
        raise TypeError(f"The number of outputs or references does not match kind={kind}.")
    for i in range(len(outputs)):
        outputs[i] = ensure_float_array(outputs[i], convert)
        element_size = max(element_size, cnp.PyArray_ITEMSIZE(outputs[i]))
    template = outputs[0]
    if not cnp.PyArray_SIZE(template):
        raise ValueError("There are no outputs, so the mean error is undefined.")
    initialize_evaluation(
        &evaluation, <ObjectiveKind>kind, select_kernels(element_size), cnp.PyArray_SIZE(template)
    )
    results = [None] + allocate_gradients(template, len(outputs), get_type_number(element_size))
    for i in range(len(outputs)):
        outputs[i] = match_array(outputs[i], template, element_size)
        evaluation.operands.outputs[i] = cnp.PyArray_DATA(outputs[i])
        evaluation.operands.gradients[i] = cnp.PyArray_DATA(results[i + 1])
    for i in range(len(references)):
        if not isinstance(references[i], (float, int)):
            references[i] = ensure_float_array(references[i], convert)
        if not is_float_array(references[i]) or cnp.PyArray_NDIM(references[i]) == 0:
            set_scalar_reference(&evaluation, i, references[i])
        else:
            references[i] = match_array(references[i], template, element_size)
            evaluation.operands.references[i] = cnp.PyArray_DATA(references[i])
    if evaluation.operands.count <= MAX_SMALL_ARRAY_SIZE:  # faster than releasing the GIL
        status = run_evaluation(&evaluation, &error)
    else:
        with nogil:
            status = run_evaluation(&evaluation, &error)
    if status.code:
        raise ValueError(f"Cannot compute the error: {format_status(status, None)}.")
    results[0] = error
    return tuple(results)
