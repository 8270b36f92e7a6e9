"""Objects that compare, print and copy by value, and the keys that identify columns."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NoReturn, Self

import numpy as np

from hintfast.data.names import get_column_names, is_frame, normalize_name
from hintfast.data.validation import check_integer

type ColumnKey = Hashable
type ColumnKeys = ColumnKey | Iterable[ColumnKey]


def check_column_keys(columns: ColumnKeys, argument_name: str) -> tuple[ColumnKey, ...]:
    """Convert one column key, or an iterable of them, to a tuple without duplicates."""
    is_iterable = isinstance(columns, Iterable) and not isinstance(columns, str | bytes)
    keys = list(map(normalize_name, columns if is_iterable else [columns]))  # type: ignore[arg-type]
    for key in keys:
        if key is None or isinstance(key, bool) or not isinstance(key, Hashable):
            raise TypeError(f"{argument_name} must list columns by index or name, not {key!r}.")
    return tuple(dict.fromkeys(keys))


def _is_table(value: object) -> bool:
    return value.ndim > 0 if isinstance(value, np.ndarray) else is_frame(value)


def _are_equal(first: Any, second: Any) -> bool:
    """Compare recursively. Tables are equal if their names and cells are, with NaN equal to NaN."""
    if first is second:
        return True
    if _is_table(first) or _is_table(second):
        if not (_is_table(first) and _is_table(second)) or first.shape != second.shape:
            return False
        if hasattr(first, "equals") and type(first) is type(second):
            return bool(first.equals(second))
        first_cells, second_cells = np.asarray(first), np.asarray(second)
        if first_cells.dtype.names or second_cells.dtype.names:
            return first_cells.dtype.names == second_cells.dtype.names and all(
                _are_equal(first[name], second[name]) for name in first.dtype.names
            )
        both_missing = (first_cells != first_cells) & (second_cells != second_cells)
        return get_column_names(first) == get_column_names(second) and bool(
            ((first_cells == second_cells) | both_missing).all()
        )
    if isinstance(first, tuple | list) and isinstance(second, tuple | list):
        return len(first) == len(second) and all(map(_are_equal, first, second, strict=True))
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(_are_equal(first[k], second[k]) for k in first)
    return bool(first == second)


def _format_value(value: Any) -> str:
    if _is_table(value):
        return f"<{' x '.join(map(str, value.shape))} values>"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_format_value, value))}]"
    return repr(dict(value) if isinstance(value, Mapping) else value)


class ValueObject:
    """Compares by its attributes, and prints the public ones that differ from the defaults."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _are_equal(vars(self), vars(other))

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        arguments = (
            f"{name}={_format_value(value)}"
            for name, value in vars(self).items()
            if not name.startswith("_") and not _are_equal(value, getattr(type(self), name, ...))
        )
        return f"{type(self).__name__}({', '.join(arguments)})"


class Immutable(ValueObject):
    """A value object whose attributes are set once, in the constructor."""

    def _set_attributes(self, **attributes: object) -> None:
        vars(self).update(attributes)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or type(self).__module__.partition(".")[0] == "hintfast":
            self.__delattr__(name)
        super().__setattr__(name, value)  # a user's subclass may add attributes of its own

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable; make a new one to set {name}.")

    def __deepcopy__(self, memo: object) -> Self:
        return self


class ClassIndex(Immutable):
    """A class of a classifier, identified by its index in the sorted `classes_`.

    `cross_val_predict`, voting, stacking and bagging relabel y as 0 to k - 1 before they fit an
    estimator. A label in a hint's `output=` is then lost, but the class keeps its index.

    Parameters
    ----------
    index : int
        From 0 to the number of classes minus 1.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.Monotonicity(["debt"], output=hf.ClassIndex(0))
    Monotonicity(increasing=['debt'], output=ClassIndex(0))
    """

    index: int

    def __init__(self, index: int) -> None:
        self._set_attributes(index=check_integer(index, "ClassIndex's index"))

    def __repr__(self) -> str:
        return f"ClassIndex({self.index})"
