"""One column's cells as numbers or labels, independent of the library that held them."""

import datetime
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hintfast.data.columns import ColumnKind, Label
from hintfast.data.validation import is_masked_array

KIND_DESCRIPTIONS: dict[ColumnKind | None, str] = {
    None: "numbers",
    "number": "numbers",
    "datetime": "datetimes without a time zone",
    "zoned_datetime": "datetimes with a time zone",
    "duration": "durations",
    "time": "times of day",
    "category": "categories",
    "empty": "only missing values",
}
_PLAIN_NUMBER_TYPES = frozenset({float, int, bool, type(None)})
_PLAIN_TEXT_TYPES = frozenset({str, type(None)})


class ColumnError(Exception):
    """An invalid column, reported by code that does not know the column's name."""

    def __init__(self, message: str, error_type: type[Exception] = ValueError) -> None:
        super().__init__(message)
        self.error_type = error_type

    def add_location(self, location: str) -> Exception:
        """Create the exception that the user sees, for a location such as "column 'a' of X"."""
        return self.error_type(f"In {location}: {self}")


@dataclass(slots=True)
class ColumnData:
    """The cells of one column.

    Attributes
    ----------
    values : array of shape (rows,)
        Numbers or seconds, with NaN for missing. For the kind "category", indices into `labels`,
        with -1 or the index of a None for missing.
    kind : str
    labels : sequence
    has_category_dtype : bool
        Whether the user cast the column to a categorical dtype.
    is_declared : bool
        Whether the dtype lists `labels`, which then need not occur in any row.
    ordered : bool
    list_cells : callable, optional
        Returns the exact cells, if `values` may have rounded integers to float64.
    """

    values: NDArray[Any]
    kind: ColumnKind
    labels: Sequence[Label | None] = ()
    has_category_dtype: bool = False
    is_declared: bool = False
    ordered: bool = False
    list_cells: Callable[[], list[Any]] | None = None

    def count_labels(self, row_indices: NDArray[Any] | None = None) -> dict[Label, int]:
        """Count the rows of each label that occurs, in all rows or in `row_indices`."""
        indices = self.values if row_indices is None else self.values[row_indices]
        row_counts = np.bincount(indices[indices >= 0])
        used = np.flatnonzero(row_counts)
        counts: dict[Label, int] = {}
        for index, row_count in zip(used.tolist(), row_counts[used].tolist(), strict=True):
            if (label := self.labels[index]) is not None:
                counts[label] = counts.get(label, 0) + row_count
        return counts

    def find_row(self, label: Label) -> int:
        """Return the first row that holds `label`."""
        return int((self.values == self.labels.index(label)).argmax())

    def is_all_missing(self, row_indices: NDArray[Any] | None = None) -> bool:
        if self.kind == "category":
            return not self.count_labels(row_indices)
        values = self.values if row_indices is None else self.values[row_indices]
        return bool(np.isnan(values[:64]).all() and np.isnan(values).all())


def is_missing(cell: Any) -> bool:
    """Test for None, NaN, NaT, pandas.NA and NumPy's masked constant."""
    return cell is None or type(cell).__name__ in ("NAType", "MaskedConstant") or bool(cell != cell)


def convert_to_label(cell: Any) -> Label | None:
    """Convert a cell to a label that JSON can hold, or to None if it is missing."""
    if is_missing(cell):
        return None
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return cell if isinstance(cell, str | int | float) else str(cell)


def convert_to_labels(cells: list[Any]) -> list[Label | None]:
    is_plain = _PLAIN_TEXT_TYPES.issuperset(map(type, cells))
    return cells if is_plain else list(map(convert_to_label, cells))


def factorize_cells(cells: list[Any]) -> ColumnData:
    """Read hashable cells as labels."""
    distinct = list(dict.fromkeys(cells))
    if len(distinct) == len(cells):
        return ColumnData(np.arange(len(cells)), "category", convert_to_labels(distinct))
    index_of = dict(zip(distinct, range(len(distinct)), strict=True))
    indices = np.fromiter(map(index_of.__getitem__, cells), np.intp, len(cells))
    return ColumnData(indices, "category", convert_to_labels(distinct))


def convert_to_categorical(data: ColumnData) -> ColumnData:
    """Read a column of any kind as labels."""
    if data.kind == "category":
        return data
    if data.kind != "number" and not data.is_all_missing():
        raise ColumnError(
            f"found {KIND_DESCRIPTIONS[data.kind]}, but it held categories during fit. Convert it "
            "to the type that it had then."
        )
    if data.list_cells is not None:
        return factorize_cells(data.list_cells())
    distinct, indices = np.unique(data.values, return_inverse=True)
    return ColumnData(indices, "category", convert_to_labels(distinct.tolist()))


def convert_to_seconds(values: NDArray[Any]) -> NDArray[np.float64]:
    """Convert datetime64 to seconds since 1970, or timedelta64 to seconds. NaT becomes NaN."""
    if np.datetime_data(values.dtype)[0] in ("Y", "M", "generic"):
        values = values.astype(f"{values.dtype.kind}8[s]")
    durations = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
    return np.asarray(durations / np.timedelta64(1, "s"))


def _convert_to_number(cell: Any) -> tuple[ColumnKind, float]:
    """Return the kind of a cell that is neither text nor missing, and its value."""
    match cell:
        case np.datetime64() | np.timedelta64():
            data = read_array(np.array([cell]))
            return data.kind, float(data.values[0])
        case datetime.datetime() if cell.tzinfo is not None:
            return "zoned_datetime", cell.timestamp()
        case datetime.datetime():
            return "datetime", cell.replace(tzinfo=datetime.UTC).timestamp()
        case datetime.date():
            return _convert_to_number(datetime.datetime.combine(cell, datetime.time()))
        case datetime.timedelta():
            return "duration", cell.total_seconds()
        case datetime.time():
            moment = datetime.datetime.combine(datetime.date(1970, 1, 1), cell)
            return "time", _convert_to_number(moment)[1]
    if type(cell).__name__ == "Period":
        return _convert_to_number(cell.start_time)
    return "number", float(cell)


def _check_cell_type(cell_type: type) -> None:
    temporal = datetime.date, datetime.time, datetime.timedelta, np.datetime64
    if not (
        issubclass(cell_type, (str, bytes, Real, Decimal, np.bool, *temporal))
        or cell_type.__name__ in ("NoneType", "NAType", "MaskedConstant", "Period")
    ):
        raise ColumnError(
            f"found a {cell_type.__name__}, but each cell of a table argument must be a string or "
            "a number, date, time or duration.",
            TypeError,
        )


def read_objects(cells: list[Any]) -> ColumnData:
    """Read Python objects: as labels if any is text, and else as numbers of one kind."""
    cell_types = set(map(type, cells))
    for cell_type in cell_types - _PLAIN_NUMBER_TYPES - _PLAIN_TEXT_TYPES:
        _check_cell_type(cell_type)
    if any(issubclass(cell_type, str | bytes) for cell_type in cell_types):
        return factorize_cells(cells)
    try:
        if cell_types <= _PLAIN_NUMBER_TYPES:
            return ColumnData(np.array(cells, np.float64), "number", list_cells=cells.copy)
        values, examples = np.full(len(cells), math.nan), {}
        for row, cell in enumerate(cells):
            if not is_missing(cell):
                kind, values[row] = _convert_to_number(cell)
                examples[kind] = cell
    except OverflowError:
        raise ColumnError("found an integer that is too large for float64.") from None
    if len(examples) > 1:
        found = (f"{KIND_DESCRIPTIONS[kind]} ({cell!r})" for kind, cell in examples.items())
        raise ColumnError(f"found both {' and '.join(found)}. Convert all cells to one type.")
    return ColumnData(values, next(iter(examples), "number"), list_cells=cells.copy)


def read_array(values: NDArray[Any]) -> ColumnData:
    """Read a one-dimensional array of any dtype. An array of numbers is not copied."""
    dtype_kind = values.dtype.kind
    if is_masked_array(values):
        if dtype_kind not in "Mm":
            return read_objects(values.tolist())
        values = np.where(values.mask, np.array("NaT", values.dtype), values.data)
    if dtype_kind in "biuf":
        return ColumnData(values, "number")
    if dtype_kind in "Mm":
        kind: ColumnKind = "datetime" if dtype_kind == "M" else "duration"
        return ColumnData(convert_to_seconds(values), kind)
    return read_objects(values.tolist())
