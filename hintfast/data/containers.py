"""Adapters that split arrays, records and data frames into columns."""

import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from hintfast.data.cells import (
    ColumnData,
    ColumnError,
    convert_to_labels,
    factorize_cells,
    read_array,
    read_objects,
)
from hintfast.data.columns import Label
from hintfast.data.names import ColumnNames, is_frame, is_record_list
from hintfast.data.validation import FloatArray, check_matrix, is_masked_array
from hintfast.extras import require_extra

_MIN_ROWS_FOR_FACTORIZE = 500  # below this, a Python dict is faster than a library call
_labels_by_index_id: dict[int, tuple[Label | None, ...]] = {}


def get_library_name(table: object) -> str:
    """Return "pandas", "polars" or "pyarrow" for those libraries' types and subclasses, or ""."""
    for base in type(table).__mro__:
        if (name := base.__module__.partition(".")[0]) in ("pandas", "polars", "pyarrow"):
            return name
    return ""


def _get_pandas_labels(categories: Any) -> tuple[Label | None, ...]:
    """Convert an immutable pandas Index once, so that one row costs O(1), not O(categories)."""
    key = id(categories)
    if (labels := _labels_by_index_id.get(key)) is None:
        labels = _labels_by_index_id[key] = tuple(convert_to_labels(categories.tolist()))
        weakref.finalize(categories, _labels_by_index_id.pop, key, None)
    return labels


def read_pandas_array(array: Any) -> ColumnData:
    """Read the NumPy or extension array of a pandas column."""
    if isinstance(array, np.ndarray):
        return read_array(array)
    pandas, dtype = sys.modules["pandas"], array.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        labels = _get_pandas_labels(dtype.categories)
        return ColumnData(array.codes, "category", labels, True, True, bool(dtype.ordered))
    if isinstance(dtype, pandas.StringDtype):
        if len(array) < _MIN_ROWS_FOR_FACTORIZE:
            is_arrow = dtype.storage == "pyarrow"
            return factorize_cells(array.__arrow_array__().to_pylist() if is_arrow else list(array))
        indices, distinct = array.factorize()
        return ColumnData(indices, "category", np.asarray(distinct, object).tolist())
    if isinstance(dtype, pandas.ArrowDtype):
        return read_arrow_array(array.__arrow_array__())
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return ColumnData(read_array(np.asarray(array.tz_convert(None))).values, "zoned_datetime")
    if isinstance(dtype, pandas.PeriodDtype):
        return read_array(np.asarray(array.start_time))
    if dtype.kind in "biuf" and hasattr(dtype, "na_value"):
        float_type = np.float32 if dtype.type is np.float32 else np.float64
        values = array.to_numpy(float_type, na_value=np.nan)
        return ColumnData(values, "number", list_cells=array.tolist)
    return read_array(np.asarray(array))


def combine_arrow_chunks(array: Any) -> Any:
    """Convert a ChunkedArray to one Array, whose chunks' dictionaries are merged."""
    return array.combine_chunks() if hasattr(array, "chunks") else array


def read_arrow_array(array: Any) -> ColumnData:
    """Read an Arrow Array or ChunkedArray."""
    types, arrow_type = sys.modules["pyarrow"].types, array.type
    is_declared = types.is_dictionary(arrow_type)
    if is_declared or types.is_string(arrow_type) or types.is_large_string(arrow_type):
        array = combine_arrow_chunks(array if is_declared else array.dictionary_encode())
        indices = array.indices.cast("int64").fill_null(-1).to_numpy()
        labels = convert_to_labels(array.dictionary.to_pylist())
        return ColumnData(indices, "category", labels, is_declared, is_declared, array.type.ordered)
    if getattr(arrow_type, "extension_name", None) == "pandas.period":
        return read_pandas_array(array.to_pandas().array)
    if not types.is_primitive(arrow_type) or types.is_time(arrow_type):
        return read_objects(array.to_pylist())
    data = read_array(array.to_numpy(zero_copy_only=False))
    if getattr(arrow_type, "tz", None):
        data.kind = "zoned_datetime"
    data.list_cells = array.to_pylist if array.null_count else None
    return data


def _read_narwhals_series(series: Any) -> ColumnData:
    narwhals, dtype = sys.modules["narwhals"], series.dtype
    if isinstance(dtype, narwhals.Enum):
        labels = convert_to_labels(list(dtype.categories))
        index_of = {label: index for index, label in enumerate(labels)}
        data = factorize_cells(series.to_list())
        indices = np.array([index_of.get(label, -1) for label in data.labels], np.intp)
        return ColumnData(indices[data.values], "category", labels, True, True, ordered=True)
    if isinstance(dtype, narwhals.Categorical | narwhals.String):
        data = factorize_cells(series.to_list())
        data.has_category_dtype = isinstance(dtype, narwhals.Categorical)
        return data
    if dtype.is_nested() or isinstance(dtype, narwhals.Int128 | narwhals.UInt128):
        return read_objects(series.to_list())
    data = read_array(series.to_numpy())
    if getattr(dtype, "time_zone", None):
        data.kind = "zoned_datetime"
    data.list_cells = series.to_list if dtype.is_integer() else None
    return data


def _select_frame_reader(frame: Any) -> tuple[Callable[[Any], ColumnData], Iterable[Any]]:
    """Return the function that reads one of the frame's columns, and the columns."""
    library = get_library_name(frame)
    if library == "pandas":
        # The public items() builds a Series for each column, which costs more than reading a row.
        if hasattr(type(frame), "_iter_column_arrays"):
            return read_pandas_array, frame._iter_column_arrays()
        return read_pandas_array, (series.array for _, series in frame.items())
    if library == "pyarrow":
        return read_arrow_array, frame.columns
    with require_extra("sklearn", f"Reading a {type(frame).__module__} frame"):
        import narwhals
    return _read_narwhals_series, narwhals.from_native(frame, eager_only=True).iter_columns()


def _check_array(table: Any, argument_name: str) -> Any:
    """Convert a table without names to a two-dimensional array, keeping the cells' types."""
    if isinstance(table, list | tuple):
        table = np.array(table, object)
    array = table if is_masked_array(table) else np.asarray(table)
    if array.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: {argument_name} must hold real numbers or labels."
        )
    if array.ndim != 2:
        raise ValueError(
            f"{argument_name} must be a table of rows by columns, but has shape {array.shape}. "
            "Reshape your data with reshape(-1, 1) for one column, or reshape(1, -1) for one row."
        )
    return array


def split_table(
    table: Any, names: ColumnNames, argument_name: str
) -> FloatArray | list[ColumnData]:
    """Split a table into columns. An array of numbers stays whole, and is copied only if needed."""
    read_column: Callable[[Any], ColumnData]
    if hasattr(type(table), "nnz"):
        raise TypeError(f"{argument_name} is sparse, but must be dense. Use its toarray().")
    if hasattr(type(table), "collect"):
        raise TypeError(
            f"{argument_name} is a lazy frame, but must be materialized. Use its collect()."
        )
    if is_frame(table):
        read_column, sources = _select_frame_reader(table)
    elif is_record_list(table):
        if not all(isinstance(row, Mapping) for row in table):
            raise TypeError(f"{argument_name} mixes mappings with other rows. Use one type of row.")
        read_column = read_objects
        sources = ([row.get(name) for row in table] for name in names or ())
    elif names is not None:
        if table.ndim != 1:
            raise ValueError(
                f"{argument_name} must have one record in each row, but has shape {table.shape}."
            )
        read_column, sources = read_array, (table[name] for name in names)
    else:
        array = _check_array(table, argument_name)
        if array.dtype.kind in "biuf" or not array.size:
            return check_matrix(array if array.size else np.empty(array.shape), argument_name)
        read_column, sources = read_array, array.T
    columns: list[ColumnData] = []
    try:
        for source in sources:
            data = read_column(source)
            if data.values.ndim != 1:
                raise ColumnError("found an array in each cell. Give each element a column.")
            columns.append(data)
    except ColumnError as error:
        name = len(columns) if names is None else names[len(columns)]
        raise error.add_location(f"column {name!r} of {argument_name}") from None
    return columns or np.empty((len(table), 0))
