"""Reading users' tables as raw rows: numbers, category codes, and NaN for missing values."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hintfast.data.categories import (
    check_category_count,
    encode_categories,
    match_spelling,
    select_categories,
)
from hintfast.data.cells import KIND_DESCRIPTIONS, ColumnData, ColumnError, convert_to_categorical
from hintfast.data.columns import (
    ColumnSpec,
    describe_column,
    get_spec_names,
)
from hintfast.data.containers import get_library_name, split_table
from hintfast.data.names import (
    ColumnNames,
    drop_default_names,
    format_name,
    is_frame,
    list_column_names,
    match_columns,
)
from hintfast.data.text_checks import check_header, check_text_column
from hintfast.data.validation import FloatArray, IndexArray, check_matrix

CHUNK_CELL_COUNT = 1 << 20


def iterate_row_chunks(rows: NDArray[Any]) -> Iterator[slice]:
    """Yield slices of about `CHUNK_CELL_COUNT` cells, to bound the size of temporary arrays."""
    step = max(1, CHUNK_CELL_COUNT // max(rows[:1].size, 1))
    return (slice(start, start + step) for start in range(0, len(rows), step))


def convert_to_numbers(data: ColumnData) -> NDArray[Any]:
    """Return a column's numbers. Categories are accepted only if their labels are numbers."""
    if data.kind != "category":
        return data.values
    for label in data.count_labels():
        if isinstance(label, str) and label.strip():
            raise ColumnError(f"found the text {label!r} in row {data.find_row(label)}")
    numbers = [None if isinstance(label, str) else label for label in data.labels]
    return np.asarray(np.array([*numbers, None], np.float64)[data.values])


def _encode_numbers(data: ColumnData, spec: ColumnSpec, accepts_seconds: bool) -> NDArray[Any]:
    """Encode a column whose spec has no categories, checking that its kind has not changed."""
    if data.kind == spec.kind:
        return data.values
    if spec.kind == "empty" and data.kind == "category":
        return np.full(len(data.values), np.nan)
    advice = f"but it held {KIND_DESCRIPTIONS[spec.kind]} during fit. Convert it to that type."
    try:
        values = convert_to_numbers(data)
    except ColumnError as error:
        raise ColumnError(f"{error}, {advice}") from None
    kind = "number" if data.kind == "category" else data.kind
    if spec.kind in (kind, None, "empty") or (accepts_seconds and kind == "number"):
        return values
    if np.isnan(values).all():
        return values
    raise ColumnError(f"found {KIND_DESCRIPTIONS[kind]}, {advice}")


def _stack_columns(columns: Sequence[NDArray[Any]]) -> FloatArray:
    """Copy columns into C-order rows: float32 if all of them are, and else float64."""
    is_float32 = all(values.dtype == np.float32 for values in columns)
    rows = np.empty((len(columns[0]), len(columns)), np.float32 if is_float32 else np.float64)
    for chunk in iterate_row_chunks(rows):
        block = rows[chunk]
        for index, values in enumerate(columns):
            block[:, index] = values[chunk]
    return rows


class TableReader:
    """An array, a list of rows, records or a data frame, split into typed columns.

    Attributes
    ----------
    names : tuple or None
        None if the table has no names, or only the default 0 to n - 1.
    shape : tuple of int
    argument_name : str
        Identifies the table in error messages.
    """

    def __init__(self, table: Any, argument_name: str = "X") -> None:
        self.argument_name, self._listed_names = argument_name, list_column_names(table)
        self.names = drop_default_names(self._listed_names)
        self._content = split_table(table, self._listed_names, argument_name)
        self._inferred_specs: tuple[ColumnSpec, ...] | None = None
        if isinstance(self._content, list):
            self.shape = len(self._content[0].values), len(self._content)
        else:
            self.shape = len(self._content), self._content.shape[1]

    @cached_property
    def columns(self) -> list[ColumnData]:
        """The columns, in the table's order."""
        if isinstance(self._content, list):
            return self._content
        return [ColumnData(values, "number") for values in self._content.T]

    def infer_columns(
        self, row_indices: IndexArray | None = None, orbits: Iterable[Sequence[int]] | None = None
    ) -> tuple[ColumnSpec, ...]:
        """Infer the column specs of a training table.

        Parameters
        ----------
        row_indices : array, optional
            The rows of positive weight, if not all.
        orbits : iterable of sequences of int, optional
            A partition of the columns. Those in one orbit get the same kind and categories.
        """
        if self.names is not None:
            text, count = Counter(map(format_name, self.names)).most_common(1)[0]
            if count > 1:
                raise ValueError(
                    f"{self.argument_name} has {count} columns named {text!r}. Rename them."
                )
            check_header(self.columns, self.names, self.argument_name)
        names = self.names or [None] * self.shape[1]
        self._inferred_specs = self.extend_columns(
            [ColumnSpec(name, kind="empty") for name in names], row_indices, orbits
        )
        return self._inferred_specs

    def extend_columns(
        self,
        specs: Sequence[ColumnSpec],
        row_indices: IndexArray | None = None,
        orbits: Iterable[Sequence[int]] | None = None,
        owner: str = "the model",
    ) -> tuple[ColumnSpec, ...]:
        """Add this table's new categories to `specs`. The other parameters are `infer_columns`'s.

        Unordered categories that `infer_columns` would store are appended with weight 0, so the
        existing codes stay valid. An "empty" column gets its kind, and possibly categories.
        """
        extended = list(specs)
        columns = [self.columns[index] for index in self.find_columns(specs, owner)]
        for orbit in ([index] for index in range(len(specs))) if orbits is None else orbits:
            spec = specs[orbit[0]]
            try:
                if spec.kind == "empty" or spec.categories == ():
                    spec = self._infer_orbit(specs, orbit, columns, row_indices)
                elif spec.categories is not None and not spec.ordered:
                    spec = _append_categories(spec, [columns[i] for i in orbit], row_indices)
            except ColumnError as error:
                raise error.add_location(self._describe(specs, orbit[0])) from None
            for index in orbit if spec is not specs[orbit[0]] else ():
                extended[index] = replace(spec, name=specs[index].name)
        return tuple(extended)

    def _infer_orbit(
        self,
        specs: Sequence[ColumnSpec],
        orbit: Sequence[int],
        columns: Sequence[ColumnData],
        row_indices: IndexArray | None,
    ) -> ColumnSpec:
        """Infer the shared spec of columns for which nothing is stored yet."""
        typed = {
            index: data
            for index in orbit
            if (data := columns[index]).kind != "number" or not data.is_all_missing(row_indices)
        }
        spec = specs[orbit[0]]
        if not typed:
            return spec
        first_index, first = next(iter(typed.items()))
        for index, data in typed.items():
            if data.kind == "category":
                try:
                    check_text_column(data, row_indices, specs[index].name, len(specs) == 1)
                except ColumnError as error:
                    raise error.add_location(self._describe(specs, index)) from None
            if (data.kind, data.ordered) != (first.kind, first.ordered) or (
                data.ordered and tuple(data.labels) != tuple(first.labels)
            ):
                raise ValueError(
                    f"A Symmetry exchanges {describe_column(specs, first_index)} with "
                    f"{describe_column(specs, index)}, but they are not of one kind. Make both "
                    "numbers, both labels, or both ordered categories with the same order."
                )
        if spec.categories is None and first.kind != "category":
            return ColumnSpec(kind=first.kind)
        categorical = list(map(convert_to_categorical, typed.values()))
        categories = select_categories(categorical, row_indices)
        return ColumnSpec(None, categories, first.ordered, "category")

    def find_columns(self, specs: Sequence[ColumnSpec], owner: str = "the model") -> Sequence[int]:
        """Find the index in this table of each of the model's columns."""
        indices = self._listed_names and match_columns(
            self._listed_names, get_spec_names(specs), self.argument_name, owner
        )
        if self.shape[1] != len(specs):
            raise ValueError(
                f"{self.argument_name} has {self.shape[1]} features, but {owner} is expecting "
                f"{len(specs)} features as input."
            )
        return indices or range(len(specs))

    def encode_rows(
        self, specs: Sequence[ColumnSpec], owner: str = "the model", accepts_seconds: bool = False
    ) -> FloatArray:
        """Encode the table in the order of `specs`. An array of numbers is not copied.

        With `accepts_seconds`, a temporal column may be given as numbers.
        """
        indices, rows = self.find_columns(specs, owner), self._content
        if isinstance(rows, list) or not all(
            spec.categories is None and spec.kind in ("number", "empty", None) for spec in specs
        ):
            columns, encoded = self.columns, []
            is_training = specs is self._inferred_specs
            try:
                for index, spec in zip(indices, specs, strict=True):
                    if spec.categories is None:
                        encoded.append(_encode_numbers(columns[index], spec, accepts_seconds))
                    else:
                        data = convert_to_categorical(columns[index])
                        encoded.append(encode_categories(data, spec, is_training))
            except ColumnError as error:
                raise error.add_location(self._describe(specs, len(encoded))) from None
            rows = _stack_columns(encoded)
        for chunk in iterate_row_chunks(rows):
            if np.count_nonzero(is_infinite := np.isinf(rows[chunk])):
                row, index = np.argwhere(is_infinite)[0].tolist()
                raise ValueError(
                    f"{self.argument_name} contains infinity in row {chunk.start + row}, "
                    f"{describe_column(specs, index)}. Use a finite number, or NaN for a missing "
                    "value."
                )
        return rows

    def _describe(self, specs: Sequence[ColumnSpec], index: int) -> str:
        return f"{describe_column(specs, index)} of {self.argument_name}"


def _append_categories(
    spec: ColumnSpec, columns: Sequence[ColumnData], row_indices: IndexArray | None
) -> ColumnSpec:
    assert spec.categories is not None
    columns = list(map(convert_to_categorical, columns))
    for data in columns:
        encode_categories(data, spec)  # raises for labels of the wrong type
    added = tuple(
        label
        for label in select_categories(columns, row_indices)
        if label not in spec.codes and not match_spelling(label, spec)
    )
    if not added:
        return spec
    check_category_count(len(spec.categories) + len(added))
    weights = spec.category_weights and spec.category_weights + (0.0,) * len(added)
    return replace(spec, categories=spec.categories + added, category_weights=weights)


def read_numeric_table(
    table: Any, argument_name: str, column_count: int | None = None
) -> FloatArray:
    """Read a table that must hold only numbers, in its own column order."""
    names = list_column_names(table)
    needs_narwhals = is_frame(table) and get_library_name(table) not in ("pandas", "pyarrow")
    if names is None or (needs_narwhals and find_spec("narwhals") is None):
        return check_matrix(table, argument_name, column_count)
    columns = split_table(table, names, argument_name)
    if not isinstance(columns, list):
        return check_matrix(columns, argument_name, column_count)
    numbers = []
    try:
        for data in columns:
            if data.kind not in ("number", "category"):
                raise ColumnError(f"found {KIND_DESCRIPTIONS[data.kind]}")
            numbers.append(convert_to_numbers(data))
    except ColumnError as error:
        raise TypeError(
            f"In column {names[len(numbers)]!r} of {argument_name}: {error}, but {argument_name} "
            "must hold real numbers. Convert the column to numbers."
        ) from None
    return check_matrix(_stack_columns(numbers), argument_name, column_count)


def align_columns(
    rows: FloatArray, names: ColumnNames, expected: ColumnNames, argument_name: str
) -> FloatArray:
    """Reorder columns from `names` to `expected`, as `match_columns` matches them."""
    indices = match_columns(names, expected, argument_name)
    return rows if indices is None else rows.take(indices, axis=1)
