"""Wrapping any model and its table as a function from raw rows to outputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hintfast.data.cells import convert_to_categorical
from hintfast.data.columns import ColumnSpec, Label, describe_column, get_spec_names
from hintfast.data.names import (
    ColumnNames,
    drop_default_names,
    format_name,
    get_column_names,
    get_target_names,
    normalize_name,
)
from hintfast.data.reader import TableReader
from hintfast.data.targets import align_targets, encode_classes, read_class_labels, read_targets
from hintfast.data.validation import FloatArray, check_float_array
from hintfast.data.writer import create_writer
from hintfast.hints.base import Hint, assign_hint_name
from hintfast.hints.examples import Examples
from hintfast.hints.hard_constraints import supports_hard_constraint
from hintfast.hints.signed_indices import SignedPermutations
from hintfast.hints.table_schema import TableSchema
from hintfast.models.committee import Committee
from hintfast.models.network import Network
from hintfast.models.predictor import Predictor
from hintfast.training.learner import Learner

MAX_ROWS_FOR_OUTPUT_STD = 10_000


class Codebook:
    """Column specs whose unordered categories share one list of labels, which grows on reading.

    So a symmetry may exchange any two such columns, and the model receives every label unchanged.
    """

    def __init__(self, columns: Iterable[ColumnSpec]) -> None:
        self.columns = tuple(columns)
        self._labels: dict[Label, None] = {}
        self._shared_indices = [
            index
            for index, column in enumerate(self.columns)
            if column.categories is not None and not column.ordered
        ]
        self._add_labels(self.columns[index].categories or () for index in self._shared_indices)

    def _add_labels(self, label_lists: Iterable[Iterable[Label | None]]) -> None:
        previous_count = len(self._labels)
        for labels in label_lists:
            self._labels |= {label: None for label in labels if label is not None}
        if len(self._labels) > previous_count:
            columns, categories = list(self.columns), tuple(self._labels)
            for index in self._shared_indices:
                columns[index] = replace(columns[index], categories=categories)
            self.columns = tuple(columns)

    def encode_rows(self, table: TableReader) -> FloatArray:
        indices = table.find_columns(self.columns)
        shared = (table.columns[indices[index]] for index in self._shared_indices)
        self._add_labels(
            convert_to_categorical(data).labels
            for data in shared
            if data.kind in ("category", "number")
        )
        return table.encode_rows(self.columns, accepts_seconds=table.names is None)


class AuditSchema(TableSchema):
    """A schema whose column specs follow a growing `Codebook`."""

    codebook: Codebook

    def encode_rows(self, table: object, argument_name: str) -> FloatArray:
        return self.codebook.encode_rows(TableReader(table, argument_name))

    def decode_rows(self, rows: FloatArray) -> Any:
        self.column_specs = self.codebook.columns
        return super().decode_rows(rows)


class ModelAdapter:
    """Calls a model only through its public methods, with tables of the same types as X.

    Attributes
    ----------
    rows : array
        X as raw rows, with the columns in the model's order.
    output_std, output_precision : array of shape (outputs,)
        The standard deviation of the predictions on X, and a bound on their rounding error.
    is_third_party : bool
        Whether another library fitted the model, which may then treat integers as categories.
    """

    def __init__(self, model: Any, X: Any, y: Any = None) -> None:
        self.owner = model
        self.model: Any = model.network if isinstance(model, Learner) else model
        if isinstance(model, type) or not (hasattr(self.model, "predict") or callable(model)):
            raise TypeError(f"model must be a fitted model with predict, or a function: {model!r}.")
        predictor = getattr(model, "predictor_", None)
        self.predictor = predictor if isinstance(predictor, Predictor) else None
        self.is_third_party = hasattr(model, "predict") and not (
            self.predictor or isinstance(model, Network | Committee)
        )
        self.table = TableReader(X)
        if not all(self.table.shape):
            raise ValueError(f"X must have rows and columns, but has shape {self.table.shape}.")
        names = self._get_input_names() or [None] * self.table.shape[1]
        specs = [ColumnSpec(name) for name in names]
        indices = self.table.find_columns(specs)
        self.codebook = Codebook(
            map(self._infer_column, specs, range(len(specs)), indices, strict=True)
        )
        self.writer, self._table_order = create_writer(X, indices), np.argsort(indices).tolist()
        self.rows = self.codebook.encode_rows(self.table)
        self.classes = self._get_classes()
        self._measure_outputs(y)

    def _get_input_names(self) -> ColumnNames:
        """Return the model's column names, or X's if the model has none."""
        names: Any
        if self.predictor:
            names = get_spec_names(self.predictor.columns)
        elif isinstance(self.model, Network):
            names = self.model.input_names
        elif isinstance(self.model, Committee):
            names = self.model.columns
        else:
            names = getattr(self.model, "feature_names_in_", None)
        names = None if names is None else drop_default_names(tuple(map(normalize_name, names)))
        table_names = self.table.names
        if self.is_third_party and names and table_names:
            is_same_set = set(map(format_name, names)) == set(map(format_name, table_names))
            return names if is_same_set else table_names  # a pipeline may ignore some columns
        return names or table_names

    def _infer_column(self, spec: ColumnSpec, model_index: int, table_index: int) -> ColumnSpec:
        data = self.table.columns[table_index]
        if data.ordered:  # hints are checked in X's order, whichever the model assumes
            labels = tuple(label for label in data.labels if label is not None)
            return ColumnSpec(spec.name, labels, True, "category")
        fitted = self.predictor.columns[model_index] if self.predictor else None
        if fitted and fitted.categories is not None:
            return ColumnSpec(spec.name, fitted.categories, fitted.ordered, "category")
        return ColumnSpec(spec.name, () if data.kind == "category" else None, kind=data.kind)

    def _get_classes(self) -> Any:
        classes = getattr(self.model, "classes_", None)
        if isinstance(classes, list) and any(map(np.ndim, classes)):
            raise TypeError(
                "The model classifies several targets at once. Pass a function that returns the "
                "probabilities that the hints are about."
            )
        return None if classes is None else np.asarray(classes)

    def _measure_outputs(self, y: Any) -> None:
        """Predict on a sample of X, and set the output statistics and `schema`."""
        rows = self.rows[:: -(-len(self.rows) // MAX_ROWS_FOR_OUTPUT_STD)]
        prediction = self._call_model(rows)
        outputs = self._check_outputs(prediction, rows)
        epsilon = np.finfo(check_float_array(prediction, "The model's output").dtype).eps
        self.output_std = outputs.std(axis=0)
        self.output_precision = 8 * epsilon * np.abs(outputs).max(axis=0)
        names = get_column_names(prediction) or get_target_names(y)
        if self.predictor:
            names = self.predictor.target_names or names
        elif isinstance(self.owner, Learner):
            names = self.owner._schema.output_names or names
        names = names if names and len(names) == outputs.shape[1] else None
        self.schema = AuditSchema(self.codebook.columns, outputs.shape[1], self.classes, names)
        self.schema.codebook, self.schema.training_rows = self.codebook, self.rows
        if isinstance(self.model, Network):
            self.schema.link = self.model.link

    def _call_model(self, rows: FloatArray) -> Any:
        table = self.writer.write(rows, self.codebook.columns, range(rows.shape[1]))
        if self.classes is None:
            return getattr(self.model, "predict", self.model)(table)
        if hasattr(self.model, "predict_proba"):
            probabilities = np.asarray(self.model.predict_proba(table))
        else:
            probabilities = np.asarray(self.model.predict(table))[:, np.newaxis] == self.classes
        is_binary = probabilities.shape[1] == 2 == len(self.classes)
        return probabilities[:, 1:] if is_binary else probabilities

    def _check_outputs(self, prediction: Any, rows: FloatArray) -> FloatArray:
        values = check_float_array(prediction, "The model's output")
        if values.ndim > 2 or not values.size or len(rows) not in (1, *values.shape[:1]):
            raise ValueError(
                f"The model must return a value, or a row of values, for each of {len(rows)} rows, "
                f"but returned shape {values.shape}."
            )
        values = values.astype(np.float64).reshape(len(rows), -1)
        if not np.isfinite(values).all():
            row = rows[~np.isfinite(values).all(axis=1)][:1]
            raise ValueError(
                f"The model returned NaN or infinity for the row\n{self.write_table(row)}\n"
                "If such rows are outside its domain, give each hint its points."
            )
        return values

    def predict_outputs(self, rows: FloatArray) -> FloatArray:
        """Predict with shape (rows, outputs). With two classes, the output is the second's."""
        if not len(rows):
            return np.empty((0, self.schema.output_count))
        return self._check_outputs(self._call_model(rows), rows)

    def write_table(self, rows: FloatArray) -> Any:
        """Convert raw rows to a table with X's container, column order and types."""
        return self.writer.write(rows, self.codebook.columns, self._table_order)

    def serialize_rows(self, rows: FloatArray) -> list[Any]:
        """Convert raw rows to JSON data: a list of cells for each, or a dict if X has names."""
        cell_lists = [
            [cell if cell == cell else None for cell in row]
            for row in self.schema.decode_rows(rows).tolist()
        ]
        if not (self.table.names and self.schema.names):
            return cell_lists
        keys = list(map(format_name, self.schema.names))
        return [dict(zip(keys, row, strict=True)) for row in cell_lists]

    def check_exchanges(self, name: str, group: SignedPermutations) -> None:
        """Reject a symmetry group that maps a column to one with other categories."""
        columns = self.codebook.columns
        encoding_ids: dict[Any, int] = {}
        ids = np.array([encoding_ids.setdefault(c.categories, len(encoding_ids)) for c in columns])
        for index in np.flatnonzero((ids[group.indices] != ids).any(axis=0)).tolist():
            raise ValueError(
                f"The hint {name!r} exchanges {describe_column(columns, index)} with one of "
                "another kind. Make both numbers, both labels, or both ordered categories with "
                "the same order."
            )

    def encode_targets(self, y: Any) -> FloatArray:
        """Encode y like the result of `predict_outputs`."""
        schema = self.schema
        values = read_targets(y) if self.classes is None else read_class_labels(y, "y", False)
        if len(values) != len(self.rows):
            raise ValueError(f"X has {len(self.rows)} rows, but y has shape {values.shape}.")
        values = values.reshape(len(values), -1)
        if values.shape[1] == 1 and (self.classes is not None or schema.link.couples_outputs):
            classes = schema.class_labels or range(schema.output_count)
            return encode_classes(values[:, 0], classes, schema.output_count).astype(np.float64)
        if values.shape[1] != schema.output_count:
            raise ValueError(
                f"y must hold {schema.output_count} finite value(s) for each row, but has "
                f"{values.shape[1]}."
            )
        return align_targets(values, get_column_names(y), schema.output_names)

    def get_model_hints(self) -> dict[str, Hint]:
        """Return the model's hints except `Examples`, whose noisy labels it need not reproduce."""
        hints = self.owner.hints_ if self.predictor else {}
        hints = self.owner.hints if isinstance(self.owner, Learner) else hints
        return {name: hint for name, hint in hints.items() if not isinstance(hint, Examples)}

    def resolve_hints(
        self, hints: Hint | Sequence[Hint] | Mapping[str, Hint] | None
    ) -> dict[str, Hint]:
        """Return the hints by name: those given, or the model's for None."""
        if hints is None:
            return self.get_model_hints()
        if isinstance(hints, Mapping):
            for hint in hints.values():
                assign_hint_name(hint, ())
            return dict(hints)
        hints_by_name: dict[str, Hint] = {}
        for hint in hints if isinstance(hints, Iterable) else [hints]:
            hints_by_name[assign_hint_name(hint, hints_by_name)] = hint
        return hints_by_name

    def is_guaranteed(self, hint: Hint) -> bool:
        """Test whether the model has this hint as a hard constraint, under any name."""

        def get_definition(hint: Hint) -> tuple[type, dict[str, Any]]:
            return type(hint), vars(hint) | dict.fromkeys(("name", "weight", "exact"))

        if self.predictor is None or not supports_hard_constraint(hint):
            return False
        return any(
            get_definition(self.owner.hints_[name]) == get_definition(hint)
            for name in self.owner.guaranteed_
        )
