"""Validating arguments, and converting them to the types that the kernels take."""

import operator
import os
from collections.abc import Collection
from numbers import Real
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from hintfast._kernels.extension import is_finite, is_table

type FloatArray = NDArray[np.floating[Any]]
type IndexArray = NDArray[np.int64]


def is_masked_array(values: object) -> TypeGuard[np.ma.MaskedArray[Any, Any]]:
    """Check for a masked array, without importing `numpy.ma` for other arrays."""
    return hasattr(type(values), "mask") and isinstance(values, np.ma.MaskedArray)


def check_integer(value: Any, argument_name: str, minimum: int = 0, bits: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool):
        raise TypeError(f"{argument_name} must be an integer, not {value!r}.")
    if number < minimum:
        raise ValueError(f"{argument_name} must be at least {minimum}, not {number}.")
    if bits is not None and number >= 2**bits:
        raise ValueError(f"{argument_name} must be below 2**{bits}, not {number}.")
    return number


def check_real(value: object, argument_name: str) -> float:
    if isinstance(value, np.ndarray):
        value = value[()]
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{argument_name} must be a number, not {value!r}.")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{argument_name} is too large for float64.") from None


def check_bool(value: object, argument_name: str) -> bool:
    if not isinstance(value, bool | np.bool):
        raise TypeError(f"{argument_name} must be True or False, not {value!r}.")
    return bool(value)


def check_choice(value: object, argument_name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"{argument_name} must be one of {', '.join(map(repr, choices))}, not {value!r}."
        )
    return value


def resolve_seed(seed: int | None) -> int:
    """Return a 64-bit seed: `seed` itself, or one from the operating system for None."""
    return int.from_bytes(os.urandom(8)) if seed is None else check_integer(seed, "seed", bits=64)


def convert_named_series(values: Any) -> Any:
    """Convert a series with a string index to a dict, so that it matches by name, not by order."""
    if hasattr(values, "to_dict") and any(isinstance(key, str) for key in values.to_dict()):
        return values.to_dict()
    return values


def check_float_array(values: object, argument_name: str) -> FloatArray:
    """Convert to a float32 or float64 array, without copying one. Missing entries become NaN."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(
            f"{argument_name} must be a rectangular array of numbers: {error}"
        ) from None
    if array.dtype not in (np.float32, np.float64) or not array.flags.aligned:
        array = _convert_to_float64(array, values, argument_name)
    if is_masked_array(values):
        array = np.where(values.mask, np.nan, array)
    return array


def _convert_to_float64(array: NDArray[Any], original: Any, argument_name: str) -> FloatArray:
    if array.dtype.kind not in "biufO":
        raise TypeError(f"{argument_name} must hold real numbers, not {array.dtype}.")
    if array.dtype == object and not array.ndim and not hasattr(type(original), "__float__"):
        advice = " Make it dense with toarray()." if hasattr(original, "toarray") else ""
        raise TypeError(
            f"{argument_name} must hold real numbers, not {type(original).__name__}.{advice}"
        )
    if array.dtype == object and hasattr(original, "isna"):
        array = np.where(original.isna(), np.nan, array)
    if array.dtype == object and not {np.datetime64, np.timedelta64}.isdisjoint(
        map(type, array.flat)
    ):  # NumPy would convert these to counts of their own, possibly differing, units
        raise TypeError(f"{argument_name} must hold real numbers, not datetimes or durations.")
    try:
        with np.errstate(over="raise"):
            return array.astype(np.float64, order="C")
    except OverflowError, FloatingPointError:
        raise ValueError(f"{argument_name} has values too large for float64.") from None
    except (TypeError, ValueError) as error:
        raise TypeError(f"{argument_name} must hold real numbers: {error}") from None


def check_matrix(values: object, argument_name: str, column_count: int | None = None) -> FloatArray:
    """Convert to a two-dimensional float array that the kernels can read without copying."""
    array = check_float_array(values, argument_name)
    if array.ndim != 2:
        raise ValueError(
            f"{argument_name} must be a table of rows by columns, but has shape {array.shape}. "
            "Use reshape(-1, 1) for one column, or reshape(1, -1) for one row."
        )
    if column_count is not None and array.shape[1] != column_count:
        raise ValueError(
            f"{argument_name} has {array.shape[1]} columns, but the model takes {column_count}."
        )
    return array if is_table(array) else np.ascontiguousarray(array)


def check_finite_matrix(
    values: object, argument_name: str, column_count: int | None = None
) -> FloatArray:
    """Apply `check_matrix`, and require at least one entry and no NaN or infinity."""
    array = check_matrix(values, argument_name, column_count)
    if not array.size:
        raise ValueError(f"{argument_name} has no {'columns' if len(array) else 'rows'}.")
    if not is_finite(array):
        row, column = np.unravel_index(np.isfinite(array).argmin(), array.shape)
        found = "NaN" if np.isnan(array[row, column]) else "infinity"
        raise ValueError(
            f"{argument_name} contains {found} in row {row}, column {column}. Every value must be "
            "finite."
        )
    return array


def make_read_only[Array: NDArray[Any]](array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
