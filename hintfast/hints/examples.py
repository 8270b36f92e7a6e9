"""The hint that holds labelled training data."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hintfast.data.names import (
    ColumnNames,
    drop_default_names,
    get_target_names,
    list_column_names,
)
from hintfast.data.sample_weights import check_sample_weights
from hintfast.data.validation import FloatArray, check_choice, check_finite_matrix, make_read_only
from hintfast.hints.base import Hint, HintOptions
from hintfast.hints.built_in_hint import BuiltInHint
from hintfast.hints.protocol import ExampleBatch
from hintfast.hints.schema import Schema
from hintfast.hints.spec import HintSpec
from hintfast.migration import upgrade_state
lazy from hintfast.data.reader import read_numeric_table
lazy from hintfast.data.targets import align_targets, encode_classes, read_targets


def _rescale_extreme_weights(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Divide weights by their maximum if their sum could overflow or underflow."""
    max_weight = weights.max()
    return weights if 1e-100 < max_weight < 1e100 else weights / max_weight


class Examples(BuiltInHint):
    """f(x) = y, with error (g(x) - y)**2 or the cross-entropy.

    Float32 and float64 arrays are used without copying, memory-mapped or not. Do not modify them
    while a learner holds the hint; use `Learner.replace` for new examples.

    Parameters
    ----------
    X : table
    y : array
        Of shape (rows,) or (rows, outputs). For a softmax, it may hold each row's class index.
    sample_weight : array, optional
        The error is the weighted mean. A weight of 0 is equivalent to omitting the row.
    loss : {"squared", "log"}
        The log loss needs a sigmoid or softmax output.
    **options
        `name`, `weight`, `exact` and `output`, as for every `Hint`.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.Examples([[0, 1], [1, 0]], [1, 0], loss="log")
    Examples(X=<2 x 2 values>, y=<2 values>, loss='log')
    """

    _kind = "squared"
    X: FloatArray
    y: FloatArray
    sample_weight: NDArray[np.float64] | None = None
    loss: str = "squared"
    _input_names: ColumnNames
    _target_names: ColumnNames

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        loss: str = "squared",
        **options: Unpack[HintOptions],
    ) -> None:
        rows, targets = check_finite_matrix(read_numeric_table(X, "X"), "X"), read_targets(y)
        if len(targets) != len(rows):
            raise ValueError(f"X has {len(rows)} rows, but y has shape {targets.shape}.")
        targets = check_finite_matrix(targets.reshape(len(rows), -1), "y").reshape(targets.shape)
        if sample_weight is not None:
            weights = check_sample_weights(sample_weight, len(rows))
            sample_weight = make_read_only(weights.astype(np.float64))
        self._set_attributes(
            X=make_read_only(rows),
            y=make_read_only(targets),
            sample_weight=sample_weight,
            loss=check_choice(loss, "loss", ("squared", "log")),
            _input_names=list_column_names(X),
            _target_names=get_target_names(y),
        )
        Hint.__init__(self, **options)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()
        state["input_names"] = state.pop("_input_names")
        state["target_names"] = state.pop("_target_names")
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_state("Examples", state)
        self._set_attributes(
            _input_names=state.pop("input_names"), _target_names=state.pop("target_names"), **state
        )

    def _register_names(self, schema: Schema) -> None:
        """Give the schema these examples' column and target names, unless it already has some."""
        schema.names = schema.names or drop_default_names(self._input_names)
        if self.output is None and len(self._target_names or ()) == schema.output_count:
            schema.output_names = schema.output_names or self._target_names
        schema.awaits_examples = False

    def _populate_spec(self, schema: Schema, spec: HintSpec) -> None:
        if self.X.shape[1] != schema.input_count:
            raise ValueError(
                f"X has {self.X.shape[1]} columns, but the network takes {schema.input_count}."
            )
        spec.kind, spec.source = self.loss, "rows"
        spec.points = schema.align_rows(self.X, self._input_names, "X")
        if self.sample_weight is not None:
            spec.sample_weights = _rescale_extreme_weights(self.sample_weight)
        targets = self.y.reshape(len(self.y), -1)
        if schema.link.couples_outputs and targets.shape[1] == 1 and self.output is None:
            classes = range(schema.output_count)
            targets = encode_classes(targets[:, 0], classes, schema.output_count)
        if self.output is None:
            targets = align_targets(targets, self._target_names, schema.output_names)
        spec.targets = check_finite_matrix(self._expand_to_all_outputs(targets, schema, "y"), "y")

    def _complement_spec(self, spec: HintSpec) -> HintSpec:
        assert spec.targets is not None
        return replace(spec, targets=1 - spec.targets)

    def _measure_violations(self, batch: ExampleBatch) -> FloatArray:
        violations = np.abs(batch.outputs[0] - batch.select_rows(batch.spec.targets))
        if batch.spec.sample_weights is not None:
            violations[batch.spec.sample_weights[batch.row_indices] == 0] = -np.inf
        return np.asarray(violations)
