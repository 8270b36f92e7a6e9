"""The data of a response plot: a model's output along one column, and the hints' violations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hintfast.data.columns import describe_column
from hintfast.data.names import format_name
from hintfast.data.validation import FloatArray
from hintfast.diagnostics.hint_evaluator import HintEvaluator
from hintfast.diagnostics.model_adapter import ModelAdapter
from hintfast.diagnostics.probe_domain import ProbeDomain
from hintfast.hints.base import Hint
from hintfast.hints.built_in_hint import BuiltInHint
from hintfast.hints.domains import Box
from hintfast.hints.protocol import ResponseCurves
from hintfast.hints.spec import HintSpec
from hintfast.hints.table_schema import TableSchema

GRID_SIZE = 200
MAX_BIN_COUNT = 40
SECONDS_PER_UNIT = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


@dataclass(frozen=True, eq=False)
class Response:
    """Everything that `plot.response` draws.

    Attributes
    ----------
    positions : array of shape (grid_size,)
        The x coordinates: numbers, datetimes, or 0, 1, ... for categories.
    values : array of shape (curves, grid_size)
    violations : dict
        By hint name, a mask of `values`. Hints without a violation are omitted.
    bin_edges, row_counts : array
        The histogram of the column in X, with edges in the coordinates of `positions`.
    output_label : str
    unit : str or None
        The unit of `positions`, for a temporal column.
    is_ordered : bool
        False for unordered categories.
    category_labels : list of str, or None
    omitted_category_count : int
    """

    positions: NDArray[Any]
    values: FloatArray
    violations: dict[str, NDArray[np.bool]]
    bin_edges: NDArray[Any]
    row_counts: NDArray[np.intp]
    output_label: str
    unit: str | None = None
    is_ordered: bool = True
    category_labels: list[str] | None = None
    omitted_category_count: int = 0


def compute_response(
    adapter: ModelAdapter,
    hints: Mapping[str, Hint],
    column: int,
    output_key: Any,
    *,
    curve_count: int,
    max_category_count: int,
    rng: np.random.Generator,
) -> Response:
    """Vary `column` over its range in a sample of the rows, and evaluate the model and the hints.

    Of unordered categories, only the `max_category_count` most frequent are evaluated.
    """
    schema, column_spec = adapter.schema, adapter.codebook.columns[column]
    column_values = adapter.rows[:, column].astype(np.float64)
    column_values = column_values[~np.isnan(column_values)]
    if not len(column_values):
        raise ValueError(
            f"X has no values in {describe_column(schema.column_specs, column)}, so there is no "
            "range to draw."
        )
    if output_key is None:
        output_key = _infer_output_key(schema, hints, column)
    output, output_label, is_complement = _resolve_output(schema, output_key)

    levels, level_counts = np.unique_counts(column_values)
    is_ordered = column_spec.categories is None or column_spec.ordered
    if not is_ordered:
        grid = levels[np.sort(np.argsort(-level_counts, kind="stable")[:max_category_count])]
    elif column_spec.categories is not None:
        grid = levels[np.unique(np.linspace(0, len(levels) - 1, GRID_SIZE).round().astype(int))]
    else:
        domain = ProbeDomain(HintSpec(source="data"), adapter, rng)
        steps = np.linspace(0, domain.get_range(column), GRID_SIZE)
        grid = np.unique(domain.step_values(np.full(GRID_SIZE, domain.low[column]), column, steps))

    row_indices = rng.choice(len(adapter.rows), min(curve_count, len(adapter.rows)), replace=False)
    points = adapter.rows[row_indices, np.newaxis].astype(np.float64).repeat(len(grid), axis=1)
    points[..., column] = grid
    outputs = adapter.predict_outputs(points.reshape(-1, schema.input_count))
    curves = ResponseCurves(column, output, grid, outputs[:, output].reshape(points.shape[:2]))
    violations = _mark_hints(adapter, hints, points, curves, rng)
    values = 1 - curves.values if is_complement else curves.values

    if column_spec.categories is None:
        row_counts, bin_edges = np.histogram(column_values, _select_bin_edges(grid))
        (positions, bin_edges), unit = _convert_times(column_spec.kind, grid, bin_edges)
        return Response(positions, values, violations, bin_edges, row_counts, output_label, unit)
    if is_ordered:  # a rank between two of the grid counts for the higher one
        order, row_counts = np.arange(len(grid)), np.bincount(np.searchsorted(grid, column_values))
    else:
        order = np.argsort(values.mean(axis=0), kind="stable")
        row_counts = level_counts[np.searchsorted(levels, grid)]
    return Response(
        positions=np.arange(len(grid)),
        values=values[:, order],
        violations={name: is_marked[:, order] for name, is_marked in violations.items()},
        bin_edges=np.arange(len(grid) + 1) - 0.5,
        row_counts=row_counts[order],
        output_label=output_label,
        is_ordered=is_ordered,
        category_labels=[str(column_spec.categories[int(code)]) for code in grid[order]],
        omitted_category_count=0 if is_ordered else len(levels) - len(grid),
    )


def _list_selected_outputs(schema: TableSchema, output_key: Any, owner: str) -> list[int]:
    """Resolve an `output` argument to class indices for a classifier, else to output indices."""
    if schema.class_labels is None:
        return schema.get_output_indices(output_key, owner)
    if output_key is None:
        return list(range(len(schema.class_labels)))[-schema.output_count :]
    return schema.get_class_indices(output_key, owner)


def _infer_output_key(schema: TableSchema, hints: Mapping[str, Hint], column: int) -> Any:
    """Return the `output` of the first hint that selects a single output or class, or else None.

    The hints that list `column` are considered first.
    """
    candidates = {
        name: hint
        for name, hint in hints.items()
        if (hint.output is not None or hint._requires_class)
        and len(_list_selected_outputs(schema, hint.output, type(hint).__name__)) == 1
    }
    for name, hint in candidates.items():
        if hint._requires_class and schema.create_spec(name, hint).signed_columns.get_sign(column):
            return hint.output
    return next((hint.output for hint in candidates.values()), None)


def _resolve_output(schema: TableSchema, output_key: Any) -> tuple[int, str, bool]:
    """Return the output's index, its axis label, and whether it is the first of two classes."""
    index, *other_indices = _list_selected_outputs(schema, output_key, "response")
    if other_indices:
        raise ValueError(
            f"output={output_key!r} selects {len(other_indices) + 1} outputs, but response draws "
            "one. Choose one with output=."
        )
    if schema.class_labels is None:
        names = schema.output_names
        return index, format_name(names[index]) if names else "prediction", False
    label = f"P({schema.class_labels[index]})"
    return (0, label, index == 0) if schema.output_count == 1 else (index, label, False)


def _is_markable(hint: Hint) -> bool:
    return (
        isinstance(hint, BuiltInHint)
        and hint._has_response_marks
        and isinstance(hint.points, Box | None)
        and hint.pairs is None
    )


def _mark_hints(
    adapter: ModelAdapter,
    hints: Mapping[str, Hint],
    points: FloatArray,
    curves: ResponseCurves,
    rng: np.random.Generator,
) -> dict[str, NDArray[np.bool]]:
    """Return a mask of `curves.values` for each violated hint. `points` are the curves' rows."""
    violations = {}
    for name, hint in hints.items():
        if not _is_markable(hint):
            continue
        assert isinstance(hint, BuiltInHint)
        evaluator = HintEvaluator(adapter, name, hint, None, rng)
        if curves.output not in evaluator.output_indices:
            continue
        (tolerance,) = evaluator.tolerance[evaluator.output_indices == curves.output]
        values, domain = curves.values, evaluator.domain
        if hint.points is not None:
            is_outside = ((points < domain.low) | (points > domain.high))[..., domain.is_free]
            values = np.where(is_outside.any(axis=2), np.nan, values)
        is_marked = hint._mark_violations(evaluator.spec, replace(curves, values=values), tolerance)
        if is_marked.any():
            violations[name] = is_marked
    return violations


def _select_bin_edges(grid: FloatArray) -> FloatArray:
    """Return equal bins. If the column has few distinct values, center the bins on those."""
    if len(grid) == 1:
        return np.asarray(grid + np.array([-0.5, 0.5]) * max(1, 1e-9 * abs(grid[0])))
    span, min_step = grid[-1] - grid[0], np.diff(grid).min()
    if len(grid) == GRID_SIZE or span / min_step > 10 * GRID_SIZE:
        return np.linspace(grid[0], grid[-1], MAX_BIN_COUNT + 1)
    # A whole number of steps in each bin avoids aliasing.
    width = min_step * np.ceil(span / min_step / MAX_BIN_COUNT)
    return np.asarray(
        grid[0] - min_step / 2 + width * np.arange((span + min_step / 2) // width + 2)
    )


def _convert_times(
    kind: str | None, *arrays: FloatArray
) -> tuple[Sequence[NDArray[Any]], str | None]:
    """Convert raw values, which are seconds in a temporal column, and return their unit."""
    if kind in ("datetime", "zoned_datetime"):
        datetimes = [np.rint(seconds * 1e6).astype("datetime64[us]") for seconds in arrays]
        return datetimes, "UTC" if kind == "zoned_datetime" else None
    if kind == "time":
        return [seconds / SECONDS_PER_UNIT["hours"] for seconds in arrays], "hour of the day"
    if kind == "duration":
        longest = np.abs(arrays[0]).max()
        units = (unit for unit, seconds in SECONDS_PER_UNIT.items() if longest >= 3 * seconds)
        unit = next(units, "seconds")
        return [seconds / SECONDS_PER_UNIT[unit] for seconds in arrays], unit
    return arrays, None
