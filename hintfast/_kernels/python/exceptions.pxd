"""Conversion of kernel statuses to Python exceptions."""

cimport numpy as cnp

from hintfast._kernels.runtime.status cimport Status
from hintfast.c_api cimport HF_DIVERGED, HF_NO_MEMORY


cdef inline str get_field_name(Status status):
    """Return the first word of the message, which names the invalid field if there is one."""
    return status.message.decode().partition(" ")[0]


cdef inline str format_value(object value):
    if not cnp.PyArray_Check(value):
        return repr(value)
    return repr(value.tolist()) if value.size <= 8 else f"an array of shape {value.shape}"


cdef inline str format_status(Status status, object values):
    """Return the message, with the field's value if the mapping `values` has it."""
    value = None if values is None else values.get(get_field_name(status))
    return status.message.decode() + ("" if value is None else f", got {format_value(value)}")


cdef inline int raise_for_status(Status status, object values) except -1:
    if status.code == HF_NO_MEMORY:
        raise MemoryError("hintfast could not allocate its buffers.")
    if status.code == HF_DIVERGED:
        raise FloatingPointError(f"{format_status(status, None)}.")
    if status.code:
        raise ValueError(f"{format_status(status, values)}.")
    return 0
