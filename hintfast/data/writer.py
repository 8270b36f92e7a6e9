"""Writing raw rows back to the container and the column types of a user's table."""

import datetime
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas
lazy import polars
lazy import pyarrow

from hintfast.data.categories import decode_column
from hintfast.data.cells import convert_to_label, is_missing
from hintfast.data.columns import ColumnSpec
from hintfast.data.containers import combine_arrow_chunks, get_library_name
from hintfast.data.names import is_frame, is_record_list, list_column_names
from hintfast.data.validation import FloatArray

_OBJECT_DTYPE = np.dtype(object)
_EPOCH = datetime.datetime(1970, 1, 1)


def _is_representable(values: FloatArray, dtype: np.dtype[Any]) -> bool:
    """Test whether an integer or boolean dtype can hold all values that are not NaN."""
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return not ((values < low) | (values > high) | (values % 1 > 0)).any()


def _convert_seconds(seconds: FloatArray, dtype_kind: str) -> NDArray[Any]:
    """Convert seconds to datetime64 (kind "M") or timedelta64 (kind "m") in microseconds."""
    microseconds = np.nan_to_num(np.rint(seconds * 1e6), nan=-(2.0**63))  # the int64 minimum is NaT
    return microseconds.astype(np.int64).view(f"{dtype_kind}8[us]")


def _cast_values(values: FloatArray, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Cast to `dtype`. Values that an integer dtype cannot hold, such as scaled counts, stay."""
    if dtype.kind in "Mm":
        return _convert_seconds(values, dtype.kind).astype(dtype)
    if dtype.kind == "f" or (
        dtype.kind in "biu" and _is_representable(values, dtype) and not np.isnan(values).any()
    ):
        return values.astype(dtype)
    return values.copy()


def _convert_like(value: float, example: Any) -> Any:
    """Convert a number or seconds to the type of the cell `example`."""
    match example:
        case np.datetime64() | np.timedelta64():
            return _cast_values(np.array([value]), example.dtype)[0]
        case datetime.datetime() if example.tzinfo is not None:
            return type(example).fromtimestamp(value, example.tzinfo)
        case datetime.datetime():
            return type(example).fromtimestamp(value, datetime.UTC).replace(tzinfo=None)
        case datetime.date():
            return (_EPOCH + datetime.timedelta(seconds=value)).date()
        case datetime.timedelta():
            return type(example)(seconds=value)
        case datetime.time():  # clipped, since wrapping at midnight would reverse the order
            value += (example.utcoffset() or datetime.timedelta()).total_seconds()
            moment = _EPOCH + datetime.timedelta(seconds=min(max(value, 0), 86_400 - 1e-6))
            return moment.time().replace(tzinfo=example.tzinfo)
        case Decimal():
            return Decimal(repr(value))
        case bool() | np.bool():
            return type(example)(value) if value in (0, 1) else value
        case Integral():
            return int(value) if value.is_integer() else value
    if type(example).__name__ == "Period":
        return type(example)(_EPOCH + datetime.timedelta(seconds=value), freq=example.freq)
    return value if example is None else type(example)(value)


class ColumnFormat:
    """The type of one column of the user's table.

    Parameters
    ----------
    dtype : numpy.dtype
        The closest NumPy dtype.
    cells : iterable
        For the object dtype, the cells, from which their type and missing marker are taken.
    has_fixed_scale : bool
        Whether the column holds decimals with a fixed number of digits.

    Attributes
    ----------
    is_float32, is_integer : bool
    is_quantized : bool
        Whether the type holds only some values, such as whole days, so that others are rounded.
    """

    def __init__(
        self, dtype: np.dtype[Any], cells: Iterable[Any] = (), has_fixed_scale: bool = False
    ) -> None:
        self.dtype = dtype
        examples: dict[type, Any] = {}
        self._missing: Any = np.nan  # imputers distinguish None from NaN, so keep the column's
        self._cells_by_label = {}
        for cell in dict.fromkeys(cells) if dtype.kind in "OS" else ():
            if is_missing(cell):
                self._missing = cell
            else:
                examples.setdefault(type(cell), cell)
                self._cells_by_label[convert_to_label(cell)] = cell
        # Among mixed numbers, prefer a type that can hold fractions.
        example = min(examples.values(), key=lambda x: isinstance(x, Integral), default=None)
        self._example = example
        if isinstance(example, np.generic):
            dtype = example.dtype
        unit = np.datetime_data(dtype)[0] if dtype.kind in "Mm" else None
        self.is_float32 = dtype == np.float32
        self.is_integer = dtype.kind in "biu" or unit == "s" or isinstance(example, int)
        self.is_quantized = (
            has_fixed_scale
            or unit in ("Y", "M", "W", "D", "h", "m")
            or type(example).__name__ in ("date", "Period")
        )

    def write_objects(self, values: FloatArray, spec: ColumnSpec) -> NDArray[np.object_]:
        """Convert raw values to cells of the column's own Python type."""
        if spec.categories is not None:
            labels = decode_column(values, spec, self._missing)
            return np.fromiter(map(self._cells_by_label.get, labels, labels, strict=True), object)
        cells = (
            _convert_like(value, self._example) if value == value else self._missing
            for value in values.tolist()
        )
        return np.fromiter(cells, object)

    def write_array(self, values: FloatArray, spec: ColumnSpec) -> NDArray[Any]:
        """Convert raw values to a NumPy array, of the column's dtype if that can hold them."""
        if spec.categories is None and self.dtype.kind != "O":
            return _cast_values(values, self.dtype)
        cells = self.write_objects(values, spec)
        if self.dtype.kind in "iu" and not np.isnan(values).any():
            return cells.astype(self.dtype)  # not through float64, which would round large labels
        if self.dtype.kind in "biuf":
            return _cast_values(cells.astype(np.float64), self.dtype)
        return cells if self.dtype.kind == "O" else cells.astype(self.dtype.kind)

    def write_list(self, values: FloatArray, spec: ColumnSpec) -> list[Any]:
        """Convert raw values to Python objects, with None for missing."""
        return [None if is_missing(cell) else cell for cell in self.write_objects(values, spec)]


class TableWriter(ABC):
    """Writes raw rows in the form of one table. `formats` is in the model's column order."""

    formats: list[ColumnFormat]

    @abstractmethod
    def write(self, rows: FloatArray, specs: Sequence[ColumnSpec], order: Sequence[int]) -> Any:
        """Create a table whose columns are those of `rows` at the indices in `order`."""


class ArrayWriter(TableWriter):
    """For a two-dimensional array or a list of rows."""

    def __init__(self, table: Any) -> None:
        array = np.asarray(table)
        if isinstance(table, list | tuple) and array.dtype.kind not in "biuf":
            array = np.array(table, object)
            if all(cell is None or isinstance(cell, int | float) for cell in array.flat):
                array = array.astype(np.float64)
        self._dtype = array.dtype
        self.formats = [ColumnFormat(array.dtype, cells) for cells in array.T]

    def write(self, rows: FloatArray, specs: Sequence[ColumnSpec], order: Sequence[int]) -> Any:
        if self._dtype.kind != "O" and all(spec.categories is None for spec in specs):
            return _cast_values(rows, self._dtype)
        return np.column_stack([self.formats[i].write_array(rows[:, i], specs[i]) for i in order])


class RecordWriter(TableWriter):
    """For a structured array or a list of mappings."""

    def __init__(self, table: Any, indices: Sequence[int]) -> None:
        names = list_column_names(table) or ()
        self._names: list[Any] = [names[index] for index in indices]
        self._is_list, self._is_recarray = is_record_list(table), isinstance(table, np.recarray)
        self.formats = [
            ColumnFormat(_OBJECT_DTYPE, (row.get(name) for row in table))
            if self._is_list
            else ColumnFormat(table.dtype[name], np.asarray(table[name]))
            for name in self._names
        ]

    def write(self, rows: FloatArray, specs: Sequence[ColumnSpec], order: Sequence[int]) -> Any:
        names = [self._names[index] for index in order]
        columns = [self.formats[i].write_array(rows[:, i], specs[i]) for i in order]
        if self._is_list:
            return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        dtype = [(name, values.dtype) for name, values in zip(names, columns, strict=True)]
        records = np.empty(len(rows), dtype)
        for name, values in zip(names, columns, strict=True):
            records[name] = values
        return records.view(np.recarray) if self._is_recarray else records


def _create_arrow_format(array: Any) -> ColumnFormat:
    types, arrow_type = pyarrow.types, array.type
    if types.is_dictionary(arrow_type):
        return ColumnFormat(_OBJECT_DTYPE, combine_arrow_chunks(array).dictionary.to_pylist())
    if types.is_integer(arrow_type) or types.is_floating(arrow_type):
        return ColumnFormat(np.dtype(arrow_type.to_pandas_dtype()))
    if types.is_timestamp(arrow_type) or types.is_duration(arrow_type):
        dtype_kind = "M" if types.is_timestamp(arrow_type) else "m"
        return ColumnFormat(np.dtype(f"{dtype_kind}8[{arrow_type.unit}]"))
    has_fixed_scale = types.is_decimal(arrow_type) or types.is_time32(arrow_type)
    return ColumnFormat(_OBJECT_DTYPE, array.to_pylist(), has_fixed_scale)


def _write_arrow_array(
    values: FloatArray, spec: ColumnSpec, column_format: ColumnFormat, source: Any
) -> Any:
    """Create an Arrow array with the type of the array `source`."""
    arrow_type, dtype = source.type, column_format.dtype
    if pyarrow.types.is_dictionary(arrow_type):
        declared = combine_arrow_chunks(source).dictionary.to_pylist()
        indices, cells = _index_categories(values, spec, declared)
        return pyarrow.DictionaryArray.from_arrays(
            pyarrow.array(indices, arrow_type.index_type, mask=indices < 0, safe=False),
            pyarrow.array(cells, arrow_type.value_type),
            ordered=arrow_type.ordered,
        )
    if spec.categories is not None or dtype.kind == "O":
        cells = column_format.write_list(values, spec)
        if pyarrow.types.is_decimal(arrow_type):
            cells = [cell and round(cell, arrow_type.scale) for cell in cells]
        return pyarrow.array(cells, arrow_type)
    if dtype.kind in "Mm":
        return pyarrow.array(_cast_values(values, dtype), from_pandas=True).cast(arrow_type)
    array = pyarrow.array(values, from_pandas=True)
    is_castable = dtype.kind == "f" or _is_representable(values, dtype)
    return array.cast(arrow_type, safe=False) if is_castable else array


def _index_categories(
    codes: FloatArray, spec: ColumnSpec, declared: Iterable[Any]
) -> tuple[NDArray[np.intp], list[Any]]:
    """Map codes to indices into a dtype's categories, and append any labels that it lacks."""
    cells, labels = list(declared), decode_column(codes, spec).tolist()
    index_of = {convert_to_label(cell): index for index, cell in enumerate(cells)} | {None: -1}
    for label in dict.fromkeys(labels):
        if label not in index_of:
            index_of[label] = len(cells)
            cells.append(label)
    return np.fromiter(map(index_of.__getitem__, labels), np.intp), cells


class ArrowWriter(TableWriter):
    """For an Arrow Table or RecordBatch."""

    def __init__(self, table: Any, indices: Sequence[int]) -> None:
        self._table = table.select(list(indices))
        self.formats = list(map(_create_arrow_format, self._table.columns))

    def write(self, rows: FloatArray, specs: Sequence[ColumnSpec], order: Sequence[int]) -> Any:
        table = self._table
        arrays = [
            _write_arrow_array(rows[:, i], specs[i], self.formats[i], table.column(i))
            for i in order
        ]
        return type(table).from_arrays(arrays, names=[table.column_names[i] for i in order])


class PandasWriter(TableWriter):
    def __init__(self, frame: Any, indices: Sequence[int]) -> None:
        self._names = frame.columns[list(indices)]
        self._series = [frame.iloc[:, index] for index in indices]
        self.formats = list(map(self._create_format, self._series))

    @staticmethod
    def _create_format(series: Any) -> ColumnFormat:
        dtype = series.dtype
        if isinstance(dtype, pandas.ArrowDtype):
            return _create_arrow_format(series.array.__arrow_array__())
        if isinstance(dtype, pandas.CategoricalDtype | pandas.StringDtype):
            return ColumnFormat(_OBJECT_DTYPE)
        if isinstance(dtype, pandas.DatetimeTZDtype):
            return ColumnFormat(dtype.base)
        dtype = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
        return ColumnFormat(dtype if isinstance(dtype, np.dtype) else _OBJECT_DTYPE, series)

    def write(self, rows: FloatArray, specs: Sequence[ColumnSpec], order: Sequence[int]) -> Any:
        columns = {i: self._write_column(rows[:, i], specs[i], i) for i in order}
        return pandas.DataFrame(columns).set_axis(self._names[list(order)], axis=1)

    def _write_column(self, values: FloatArray, spec: ColumnSpec, index: int) -> Any:
        series, column_format = self._series[index], self.formats[index]
        dtype = series.dtype
        if isinstance(dtype, pandas.CategoricalDtype):
            indices, cells = _index_categories(values, spec, dtype.categories)
            if len(cells) > len(dtype.categories):
                dtype = pandas.CategoricalDtype(cells, dtype.ordered)
            return pandas.Categorical.from_codes(indices, dtype=dtype)
        if isinstance(dtype, pandas.ArrowDtype):
            array = _write_arrow_array(values, spec, column_format, series.array.__arrow_array__())
            return pandas.arrays.ArrowExtensionArray(array)
        if isinstance(dtype, np.dtype):
            array = column_format.write_array(values, spec)
            return pandas.Series(array, dtype=array.dtype)
        if isinstance(dtype, pandas.DatetimeTZDtype):
            return pandas.Series(_convert_seconds(values, "M")).dt.tz_localize("UTC").astype(dtype)
        if spec.categories is not None or column_format.dtype.kind == "O":
            return pandas.Series(column_format.write_list(values, spec), dtype=dtype)
        if column_format.dtype.kind == "f" or _is_representable(values, column_format.dtype):
            return pandas.Series(values).astype(dtype)
        return pandas.Series(values)


class PolarsWriter(TableWriter):
    def __init__(self, frame: Any, indices: Sequence[int]) -> None:
        self._series = list(map(frame.to_series, indices))
        self._has_nan = [s.dtype.is_float() and s.is_nan().any() for s in self._series]
        self.formats = []
        for series in self._series:
            dtype = series.clear().to_numpy().dtype
            cells = series.unique().to_list() if dtype.kind == "O" else ()
            self.formats.append(ColumnFormat(dtype, cells, series.dtype.is_decimal()))

    def write(self, rows: FloatArray, specs: Sequence[ColumnSpec], order: Sequence[int]) -> Any:
        return polars.DataFrame([self._write_column(rows[:, i], specs[i], i) for i in order])

    def _write_column(self, values: FloatArray, spec: ColumnSpec, index: int) -> Any:
        name, dtype = self._series[index].name, self._series[index].dtype
        column_format = self.formats[index]
        dtype_kind = column_format.dtype.kind
        if spec.categories is not None or (dtype_kind == "O" and not dtype.is_decimal()):
            return polars.Series(name, column_format.write_list(values, spec), dtype)
        if dtype_kind in "Mm":
            return polars.Series(name, _convert_seconds(values, dtype_kind)).cast(dtype)
        series = polars.Series(name, values.copy(), nan_to_null=not self._has_nan[index])
        if dtype_kind in "biu" and not _is_representable(values, column_format.dtype):
            return series
        return series.cast(dtype)


def create_writer(table: Any, indices: Sequence[int]) -> TableWriter:
    """Create a writer. `indices` has the index in `table` of each of the model's columns."""
    if not is_frame(table):
        is_records = list_column_names(table) is not None
        return RecordWriter(table, indices) if is_records else ArrayWriter(table)
    match get_library_name(table):
        case "pandas":
            return PandasWriter(table, indices)
        case "polars":
            return PolarsWriter(table, indices)
        case "pyarrow":
            return ArrowWriter(table, indices)
    raise TypeError(
        "X must be an array, records, a pandas or Polars frame, or an Arrow table, not a "
        f"{type(table).__name__}."
    )
