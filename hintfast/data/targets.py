"""Reading and encoding regression targets and class labels."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hintfast.data.categories import group_spellings
from hintfast.data.cells import (
    KIND_DESCRIPTIONS,
    ColumnData,
    ColumnError,
    factorize_cells,
    is_missing,
    read_array,
)
from hintfast.data.columns import normalize_label
from hintfast.data.containers import get_library_name, split_table
from hintfast.data.names import ColumnNames, format_name, list_column_names, match_columns
from hintfast.data.text_checks import MISSING_MARKERS, check_text_column
from hintfast.data.validation import FloatArray, IndexArray, check_float_array, is_masked_array

MAX_CLASSES = 1000


def _convert_to_array(y: Any, argument_name: str) -> NDArray[Any]:
    """Convert targets to an array without coercing any cell to another type, such as NaN to str."""
    if hasattr(type(y), "nnz"):
        raise TypeError(f"{argument_name} is sparse, but must be dense. Use its toarray().")
    if is_masked_array(y) and y.mask.any():
        raise _create_missing_error(int(np.argwhere(y.mask)[0, 0]), "a masked value", argument_name)
    try:
        array = np.asarray(y)
    except ValueError as error:
        raise ValueError(f"{argument_name} must be a rectangular array: {error}") from None
    if isinstance(y, list | tuple) and array.dtype.kind in "US":
        cells = np.array(y, object)
        if not all(isinstance(cell, str | bytes) for cell in cells.flat):
            array = cells
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {argument_name} must hold real numbers.")
    if array.ndim == 0 and array.dtype == object:
        raise TypeError(f"{argument_name} must hold real numbers, not {type(y).__name__}.")
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(
            f"{argument_name} must have shape (rows,) or (rows, targets), not {array.shape}."
        )
    return array


def _create_missing_error(row: int, found: str, argument_name: str) -> ValueError:
    return ValueError(
        f"{argument_name} contains {found} in row {row}, but every row needs a target. Drop the "
        "rows whose target is missing or infinite."
    )


def _check_finite(values: NDArray[Any], argument_name: str) -> None:
    if values.size and not (np.isfinite(values.min()) and np.isfinite(values.max())):
        index = tuple(np.argwhere(~np.isfinite(values))[0])
        found = "NaN" if np.isnan(values[index]) else "infinity"
        raise _create_missing_error(int(index[0]), found, argument_name)


def _convert_target_column(data: ColumnData) -> NDArray[Any]:
    """Return a target's numbers. Text is accepted if it is a Python float literal."""
    if data.kind == "number":
        return data.values
    if data.kind != "category":
        raise ColumnError(
            f"found {KIND_DESCRIPTIONS[data.kind]}, but targets must be numbers. Convert them to "
            "the unit that you want predicted, such as days."
        )
    numbers = np.full(len(data.labels) + 1, np.nan)
    for index in np.unique(data.values[data.values >= 0]).tolist():
        if (label := data.labels[index]) is not None:
            try:
                numbers[index] = float(label)
            except ValueError:
                raise ColumnError(
                    f"found the text {label!r} in row {data.find_row(label)}, but targets must be "
                    "numbers. Convert them with pd.to_numeric, and drop the rows that fail."
                ) from None
    return np.asarray(numbers[data.values])


def read_targets(y: Any, argument_name: str = "y") -> FloatArray:
    """Read finite regression targets, of shape (rows,) or (rows, targets).

    A float32 or float64 array is not copied.
    """
    names = list_column_names(y)
    try:
        if names:
            columns = split_table(y, names, argument_name)
            values = np.column_stack(list(map(_convert_target_column, columns)))
        else:
            values = _convert_to_array(y, argument_name)
            if values.dtype.kind not in "biuf":
                values = _convert_target_column(read_array(values.ravel("F"))).reshape(
                    values.shape, order="F"
                )
    except ColumnError as error:
        raise error.add_location(argument_name) from None
    targets = check_float_array(values, argument_name)
    _check_finite(targets, argument_name)
    return targets


def _has_category_dtype(y: Any) -> bool:
    if get_library_name(y) == "pandas" and y.ndim == 1:
        return str(y.dtype) == "category"
    return str(getattr(y, "dtype", getattr(y, "type", ""))).startswith(
        ("Categorical", "Enum", "dictionary")
    )


def _check_text_labels(cells: list[Any], has_category_dtype: bool) -> None:
    """Reject class labels that are missing markers, other labels' spellings, or measurements."""
    data = factorize_cells(cells)
    data.has_category_dtype = has_category_dtype
    labels = list(data.count_labels())
    if not has_category_dtype:
        for label in labels:
            if normalize_label(str(label)) in MISSING_MARKERS:
                raise ColumnError(
                    f"row {data.find_row(label)} is {label!r}, which marks a missing label. Drop "
                    "such rows, or cast the labels to 'category' if it is a class."
                )
        for group in group_spellings(labels):
            raise ColumnError(
                f"the labels {group} differ only in case or whitespace. Use one spelling, or cast "
                "the labels to 'category' if they are distinct classes."
            )
    check_text_column(data, None)


def read_class_labels(y: Any, argument_name: str = "y", checks_text: bool = True) -> NDArray[Any]:
    """Read class labels: all text, or all booleans or whole numbers, and none missing.

    `checks_text` also rejects text that is evidently not a set of classes.
    """
    labels = _convert_to_array(y, argument_name)
    if labels.dtype.kind in "OUST":
        cells = labels.ravel().tolist()
        cell_types = set(map(type, cells))
        if all(issubclass(cell_type, str) for cell_type in cell_types):
            try:
                if checks_text:
                    _check_text_labels(cells, _has_category_dtype(y))
            except ColumnError as error:
                raise error.add_location(argument_name) from None
            return labels
        for index, cell in enumerate(cells):
            if np.ndim(cell) == 0 and is_missing(cell):
                raise _create_missing_error(index // labels[0:1].size, repr(cell), argument_name)
        if not all(issubclass(cell_type, Real | np.bool) for cell_type in cell_types):
            raise ValueError(
                f"Unknown label type: {argument_name} must hold labels of one type, str, int or "
                f"bool, but holds {sorted(cell_type.__name__ for cell_type in cell_types)}."
            )
        labels = np.array(cells).reshape(labels.shape)
    if labels.dtype.kind not in "biuf":
        raise ValueError(
            f"Unknown label type: {argument_name} has dtype {labels.dtype}. Convert the labels "
            "to str or int."
        )
    _check_finite(labels, argument_name)
    return labels


def find_classes(
    labels: NDArray[Any], row_indices: IndexArray | None = None, argument_name: str = "y"
) -> NDArray[Any]:
    """Return the sorted classes among all labels, or among those in `row_indices`."""
    labels = labels if row_indices is None else labels[row_indices]
    if labels.dtype == object:  # np.unique would sort every row with Python comparisons
        labels = np.array(list(set(labels.tolist())), object)
    classes = np.unique(labels)
    if classes.dtype.kind == "f" and (is_fractional := classes % 1 != 0).any():
        raise ValueError(
            f"Unknown label type: continuous. {argument_name} has the value "
            f"{classes[is_fractional][0]}, but class labels must be whole numbers or text. Use a "
            "regressor for continuous targets."
        )
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(
            f"{argument_name} has {len(classes)} class(es) among the rows of positive weight, but "
            f"a classifier needs 2 to {MAX_CLASSES}."
        )
    return classes


def encode_classes(
    labels: NDArray[Any],
    classes: Sequence[Any],
    output_count: int,
    is_active: NDArray[np.bool] | None = None,
    argument_name: str = "y",
) -> NDArray[np.float32]:
    """One-hot encode labels, with shape (rows, output_count). One output is the second class.

    A label that is not in `classes` is an error, except in a row that `is_active` excludes.
    """
    index_of = {label: index for index, label in enumerate(classes)}
    if labels.dtype.kind in "biuf":
        distinct, inverse = np.unique(labels, return_inverse=True)
        indices = np.array([index_of.get(x, -1) for x in distinct.tolist()], np.intp)[inverse]
    else:
        indices = np.array([index_of.get(label, -1) for label in labels.tolist()], np.intp)
    is_unknown = indices < 0 if is_active is None else (indices < 0) & is_active
    for label in labels[is_unknown][:1].tolist():
        raise ValueError(
            f"{argument_name} has the label {label!r}, but the classes are {list(classes[:20])}."
        )
    output_classes = np.arange(len(classes))[-output_count:]
    return (indices.clip(0)[:, np.newaxis] == output_classes).astype(np.float32)


def align_targets(
    targets: FloatArray, names: ColumnNames, expected: ColumnNames, argument_name: str = "y"
) -> FloatArray:
    """Reorder the columns of `targets` to `expected`. If no name is shared, they go by index."""
    if names and expected and set(map(format_name, names)).isdisjoint(map(format_name, expected)):
        return targets
    if targets.shape[1] != len(expected or names or ()):
        return targets  # the caller reports the number of columns
    indices = match_columns(names, expected, argument_name)
    return targets if indices is None else targets[:, indices]
