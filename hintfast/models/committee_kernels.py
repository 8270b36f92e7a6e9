"""Argument validation and error messages for the committee kernels."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from hintfast._kernels import extension
from hintfast.data.validation import (
    check_bool,
    check_float_array,
    check_integer,
    check_real,
    resolve_seed,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from hintfast.models.committee import Committee

type Rule = str | Callable[[float], float]

DEFAULT_SETTINGS = extension.get_default_committee_settings()


def _check_array(values: object, argument_name: str, dimension_count: int) -> NDArray[np.float64]:
    array = check_float_array(values, argument_name)
    if array.ndim != dimension_count:
        raise ValueError(
            f"{argument_name} must be {dimension_count}-dimensional, but has shape {array.shape}."
        )
    return array.astype(np.float64, copy=False)


def _check_shape(
    values: object, argument_name: str, shape: tuple[int, ...], description: str
) -> NDArray[np.float64]:
    array = _check_array(values, argument_name, len(shape))
    if array.shape != shape:
        raise ValueError(
            f"{argument_name} has shape {array.shape}, but needs {shape}: {description}."
        )
    return array


def _check_rule(rule: Rule) -> Rule:
    if callable(rule) or (isinstance(rule, str) and rule in extension.COMMITTEE_RULES):
        return rule
    names = ", ".join(map(repr, extension.COMMITTEE_RULES))
    error_type = ValueError if isinstance(rule, str) else TypeError
    raise error_type(f"rule must be one of {names} or a function of the distance, got {rule!r}.")


def _convert_error(
    error: extension.InvalidFieldError, values: dict[str, Any], **argument_names: str
) -> ValueError:
    """Add the invalid value to a kernel's message.

    `values` is keyed by the kernel's field names. `argument_names` maps a field to the name of the
    user's argument, where the two differ.
    """
    field, message = error.args
    if field in ("x", "weights"):
        array, limit = values[field], extension.MAX_COMMITTEE_MAGNITUDE
        index = np.argwhere(~(np.abs(array) <= limit))[0].tolist()
        return ValueError(
            f"{argument_names.get(field, field)}{index} is {array[*index]}. Committees need finite "
            f"numbers of at most {limit} in magnitude: impute missing values, and scale down "
            "large ones."
        )
    if field in ("inputs", "rows"):
        return ValueError(
            f"{argument_names.get('x', 'x')} has shape {values['x'].shape}, for "
            f"{values['members']} members. A committee needs at least one input, trains on 1 to "
            f"2**32 - 1 rows, and has at most {extension.MAX_COMMITTEE_WEIGHTS:,} weights: "
            "members × (inputs + 1)."
        )
    if field == "labels":
        labels = np.atleast_1d(values[field])
        return ValueError(
            f"Labels must be -1 or +1, not {labels[np.abs(labels) != 1][0]:g}. "
            "For labels 0 and 1, pass 2 * y - 1."
        )
    return ValueError(f"{message}, got {values[field]}.")


def check_settings(committee: Committee, **overrides: float) -> dict[str, Any]:
    """Validate the committee's parameters, and return them as the kernel's settings."""
    settings = DEFAULT_SETTINGS | {
        "rule": _check_rule(committee.rule),
        "learning_rate": check_real(committee.learning_rate, "learning_rate"),
        "members": check_integer(committee.members, "members", 1, 63),
        "max_epochs": check_integer(committee.max_epochs, "max_epochs", 1, 63),
        "shuffle": check_bool(committee.shuffle, "shuffle"),
        "seed": resolve_seed(committee.seed),
        **overrides,
    }
    try:
        extension.check_committee_settings(settings)
    except extension.InvalidFieldError as error:
        raise _convert_error(error, settings) from None
    return settings


def fit_weights(
    committee: Committee,
    X: ArrayLike,
    y: ArrayLike,
    initial_weights: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    signs: ArrayLike | None = None,
    chunk_cost: int = 0,
    **overrides: float,
) -> tuple[NDArray[np.float64], bool, int]:
    """Train with the committee's parameters, and return (weights, converged, epoch_count).

    `overrides` may set `weight_scale`, `bias_range` and `average`, which
    _kernels/committee/training.pxd documents.
    """
    settings = check_settings(committee, **overrides)
    X = _check_array(X, "X", 2)
    row_count, input_count = X.shape
    y = _check_shape(y, "y", (row_count,), "one label for each row of X")
    if initial_weights is not None:
        shape = settings["members"], input_count + 1
        initial_weights = _check_shape(
            initial_weights, "initial_weights", shape, "members × (inputs + 1), bias last"
        )
    if sample_weight is not None:
        sample_weight = _check_shape(sample_weight, "sample_weight", (row_count,), "one per row")
    if signs is not None:
        signs = _check_shape(signs, "signs", (input_count,), "one per column")
    try:
        return extension.fit_committee(
            settings, X, y, initial_weights, sample_weight, signs, chunk_cost
        )
    except extension.InvalidFieldError as error:
        values = {"x": X, "labels": y, "weights": initial_weights, "sample_weight": sample_weight}
        raise _convert_error(error, settings | values, x="X", weights="initial_weights") from None


def predict_votes(weights: ArrayLike, X: ArrayLike) -> NDArray[np.int64]:
    """Return the majority vote, -1 or +1, on each row of X."""
    weights, X = _check_array(weights, "weights", 2), _check_array(X, "X", 2)
    if X.shape[1] != weights.shape[1] - 1:
        raise ValueError(
            f"X has {X.shape[1]} columns, but the committee takes {weights.shape[1] - 1} inputs."
        )
    try:
        return extension.predict_committee(weights, X).astype(np.int64)
    except extension.InvalidFieldError as error:
        values = {"members": len(weights), "x": X, "weights": weights}
        raise _convert_error(error, values, x="X") from None


def committee_correct(
    weights: NDArray[np.float64], x: ArrayLike, label: float, rule: Rule, learning_rate: float
) -> bool:
    """Apply the correction rule in place, if the committee's majority misclassifies one row.

    Parameters
    ----------
    weights : ndarray of float64, shape (members, inputs + 1)
        One row per member, with the bias last. They stay unchanged if the call raises.
    x : array_like, shape (inputs,)
        The row, without its trailing 1.
    label : {-1, +1}
        The correct vote for the row.
    rule : str or callable
        Determines the step of each member that voted wrongly. See `hintfast.Committee`.
    learning_rate : float
        The size of a full step.

    Returns
    -------
    bool
        Whether the row was misclassified.

    Examples
    --------
    >>> import numpy as np
    >>> import hintfast as hf
    >>> weights = np.array([[-1.0, 0.0], [-3.0, 0.0], [1.0, 0.0]])
    >>> hf.kernels.committee_correct(weights, [1.0], +1, "inverse", 1.0)
    True
    >>> weights.tolist()
    [[-0.5, 0.5], [-2.75, 0.25], [1.0, 0.0]]
    """
    if not isinstance(weights, np.ndarray) or weights.dtype != np.float64:
        raise TypeError(
            "weights is corrected in place, so it must be a float64 array, got "
            f"{getattr(weights, 'dtype', type(weights).__name__)}. Use np.array(weights, float)."
        )
    if not weights.flags.writeable:
        raise ValueError("weights is read-only, but is corrected in place. Pass weights.copy().")
    learning_rate, label = check_real(learning_rate, "learning_rate"), check_real(label, "label")
    x, matrix = _check_array(x, "x", 1), _check_array(weights, "weights", 2)
    if matrix.shape[1] != len(x) + 1:
        raise ValueError(
            f"weights has shape {matrix.shape}, but x has {len(x)} inputs. It needs "
            "members × (inputs + 1) with the bias last, and x must omit its trailing 1."
        )
    try:
        corrected = extension.correct_committee(matrix, x, label, _check_rule(rule), learning_rate)
    except extension.InvalidFieldError as error:
        values = {"members": len(matrix), "x": x, "labels": label, "weights": matrix}
        raise _convert_error(error, values | {"learning_rate": learning_rate}) from None
    if corrected and matrix is not weights:
        weights[...] = matrix
    return corrected
