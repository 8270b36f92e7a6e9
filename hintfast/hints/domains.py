"""The domains on which a hint holds: a box, a table of points, or a sampling function."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hintfast.data.names import (
    drop_default_names,
    format_name,
    is_frame,
    is_record_list,
    list_column_names,
    normalize_name,
)
from hintfast.data.validation import FloatArray, check_float_array, make_read_only
from hintfast.hints.schema import Schema
from hintfast.hints.spec import HintSpec
from hintfast.hints.value_objects import ColumnKey, Immutable, check_column_keys

type Bounds = Sequence[float] | FloatArray | Mapping[ColumnKey, Any]
type Points = str | ArrayLike | Box | Callable[[int, np.random.Generator], ArrayLike] | None


def _convert_series(bounds: Any) -> Any:
    """Convert a series such as frame.min() to a mapping, unless it has the default index."""
    if not hasattr(bounds, "to_dict") or is_frame(bounds):
        return bounds
    mapping = {normalize_name(name): bound for name, bound in bounds.to_dict().items()}
    if drop_default_names(tuple(mapping)) is None:
        return bounds
    if mapping.keys() == set(range(len(mapping))):
        return mapping
    # These integers are names. As strings, they cannot be taken for indices.
    return {str(name) if type(name) is int else name: bound for name, bound in mapping.items()}


class Box(Immutable):
    """Points drawn uniformly between two corners.

    Parameters
    ----------
    low, high : sequence or mapping
        A bound for every column, or a mapping from column to bound. A column in neither mapping
        stays as in the data; one in a single mapping takes its other bound from the data's range.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.Monotonicity(["age"], points=hf.Box({"age": 18}, {"age": 65}))
    Monotonicity(increasing=['age'], points=Box(low={'age': 18}, high={'age': 65}))
    """

    low: tuple[float, ...] | Mapping[ColumnKey, Any]
    high: tuple[float, ...] | Mapping[ColumnKey, Any]

    def __init__(self, low: Bounds, high: Bounds) -> None:
        self._set_attributes(
            low=self._check_bounds(low, "low"), high=self._check_bounds(high, "high")
        )
        low_bounds, high_bounds = self._index_by_column(self.low), self._index_by_column(self.high)
        if (
            isinstance(self.low, tuple)
            and isinstance(self.high, tuple)
            and len(low_bounds) != len(high_bounds)
        ):
            raise ValueError(
                f"Box has {len(low_bounds)} low bounds but {len(high_bounds)} high ones."
            )
        for column in low_bounds.keys() & high_bounds.keys():
            pair = low_bounds[column], high_bounds[column]
            if not any(isinstance(bound, str) for bound in pair) and pair[0] > pair[1]:
                raise ValueError(f"Box has low above high for column {column!r}: {pair}.")

    @staticmethod
    def _check_bounds(
        bounds: Any, argument_name: str
    ) -> tuple[float, ...] | Mapping[ColumnKey, Any]:
        bounds = _convert_series(bounds)
        is_mapping = isinstance(bounds, Mapping)
        numbers = [b for b in bounds.values() if not isinstance(b, str)] if is_mapping else bounds
        values = check_float_array(numbers, f"Box's {argument_name}")
        if values.ndim != 1:
            raise ValueError(
                f"Box's {argument_name} must be a sequence, or a mapping from column to bound."
            )
        if not np.isfinite(values).all():
            raise ValueError(f"Box's {argument_name} must be finite, with no NaN or infinity.")
        if is_mapping:
            return frozendict(zip(check_column_keys(bounds, "Box"), bounds.values(), strict=True))
        return tuple(values.tolist())

    @staticmethod
    def _index_by_column(
        bounds: tuple[float, ...] | Mapping[ColumnKey, Any],
    ) -> Mapping[ColumnKey, Any]:
        return dict(enumerate(bounds)) if isinstance(bounds, tuple) else bounds

    def _encode_corners(self, schema: Schema) -> FloatArray:
        """Encode the corners as two raw rows, with NaN for a bound that comes from the data."""
        corners = np.full((2, schema.input_count), np.nan)
        for corner, bounds in zip(corners, (self.low, self.high), strict=True):
            if isinstance(bounds, tuple) and len(bounds) != schema.input_count:
                raise ValueError(
                    f"Box has {len(bounds)} bounds, but X has {schema.input_count} columns."
                )
            for key, bound in self._index_by_column(bounds).items():
                column = schema.get_column_index(key, "Box")
                if not np.isnan(corner[column]):
                    raise ValueError(f"Box bounds the column {key!r} twice, by name and by index.")
                corner[column] = schema.encode_value(column, bound, f"Box's bound for {key!r}")
        return corners


def _convert_records(records: Sequence[Mapping[Any, Any]]) -> Any:
    """Convert a list of mappings to a structured array, which has a shape and can be read-only."""
    names = list_column_names(records) or ()
    rows = [tuple(record.get(name) for name in names) for record in records]
    return np.array(rows, [(format_name(name), object) for name in names])


def copy_table(table: Any, argument_name: str) -> Any:
    """Copy a table so that the caller cannot modify it. Only a model can encode its categories."""
    if is_frame(table):
        rows = copy.deepcopy(table)
    else:
        try:
            rows = _convert_records(table) if is_record_list(table) else np.asanyarray(table)
        except ValueError:
            raise ValueError(
                f"{argument_name} must be a table, but its rows differ in length."
            ) from None
        if isinstance(table, list | tuple) and rows.dtype.kind == "U":
            rows = np.array(table, object)  # NumPy would convert the numbers to text
        if rows.dtype.kind not in "OUSVMm":
            rows = check_float_array(rows, argument_name)
        rows = make_read_only(rows.copy())
    if not rows.shape:
        raise TypeError(
            f"{argument_name} must be None, 'data', a table, a Box or a function, not {table!r}."
        )
    if (len(rows.shape) != 2 and not list_column_names(rows)) or not rows.shape[0]:
        raise ValueError(
            f"{argument_name} must be a table with one or more rows, not shape {rows.shape}."
        )
    return rows


def check_points(points: Points) -> Any:
    if isinstance(points, str) and points != "data":
        raise ValueError(f"If points is a string, it must be 'data', not {points!r}.")
    if points is None or isinstance(points, str | Box) or callable(points):
        return points
    return copy_table(points, "points")


def check_pairs(pairs: Sequence[ArrayLike]) -> tuple[Any, Any]:
    if not isinstance(pairs, tuple | list | np.ndarray) or len(pairs) != 2:
        raise TypeError("pairs must be two tables, (X, X2).")
    first, second = (copy_table(side, "Each side of pairs") for side in pairs)
    if first.shape != second.shape:
        raise ValueError(f"The sides of pairs have shapes {first.shape} and {second.shape}.")
    return first, second


def read_sampled_rows(
    row_count: int, table: object, schema: Schema, argument_name: str
) -> FloatArray:
    """Encode the table that a user's function returned, which must have `row_count` rows."""
    rows = schema.encode_rows(table, argument_name)
    if len(rows) != row_count:
        raise ValueError(f"{argument_name} has {len(rows)} rows, but {row_count} were requested.")
    return rows


def add_points_to_spec(points: Any, schema: Schema, spec: HintSpec) -> None:
    if points is None or isinstance(points, str):
        spec.source = points or "around"
    elif isinstance(points, Box):
        spec.source = "box"
        spec.box_low, spec.box_high = points._encode_corners(schema)
    elif callable(points):
        spec.source = "user"
        spec.draw = lambda n, rng: read_sampled_rows(
            n, points(n, rng), schema, "The result of points"
        )
        if spec.columns is not None:  # step sizes depend on the points' standard deviation
            spec.points = spec.draw(1024, np.random.default_rng(0))
    else:
        spec.source, spec.points = "rows", schema.encode_rows(points, "points")
