"""The fitted state of an estimator."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hintfast.data.columns import ColumnSpec
from hintfast.data.names import ColumnNames
from hintfast.data.records import create_pickle_state, split_pickle_state
from hintfast.data.validation import FloatArray
from hintfast.hints.table_schema import TableSchema
from hintfast.models.network import ConstrainedNetwork
from hintfast.models.unknown_categories import UnknownMixtures
from hintfast.objectives.links import Link
from hintfast.objectives.losses import Loss, get_loss
lazy from hintfast.data.reader import TableReader
lazy from hintfast.models import records


@dataclass(frozen=True, eq=False)
class OutputNetwork:
    """A network from raw rows to logits, and the indices of the outputs that it computes."""

    network: ConstrainedNetwork
    outputs: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Predictor:
    """An estimator's ``predictor_``. It holds no training rows and needs no scikit-learn.

    `columns` encode a table as raw rows, and the networks compute the logits. In float64, an
    output is then ``clip(center + scale * link(logits), low, high)``.

    Attributes
    ----------
    columns : tuple of ColumnSpec
        In the order of the training data.
    networks : tuple of OutputNetwork
        Each output has one network. Outputs with different hard constraints have different ones.
    link : Link
        A regressor's outputs are its targets. With two classes there is one output, for
        ``classes[1]``; with more, one for each class. For a vote, each network is one output's
        committee, with one layer and a unit for each member.
    center, scale, low, high : float64 array
        One entry for each output. Center and scale are 0 and 1 for a classifier.
        A target that was constant in training has scale 0.
    classes : array or None
        The predicted class is the first with the largest probability.
    target_names : tuple of str, or None
    flat : bool
        Whether a regressor's predictions have shape (n,).
    training_state : mapping of str to array, or None
        The statistics that `partial_fit` continues from. Predictions do not depend on them.
    """

    columns: tuple[ColumnSpec, ...]
    networks: tuple[OutputNetwork, ...]
    link: Link
    center: FloatArray
    scale: FloatArray
    low: FloatArray
    high: FloatArray
    classes: NDArray[Any] | None = None
    target_names: ColumnNames = None
    flat: bool = False
    training_state: Mapping[str, NDArray[Any]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return create_pickle_state(records.serialize_predictor(self), {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        record, version, _ = split_pickle_state(state)
        assert record is not None
        vars(self).update(vars(records.deserialize_predictor(record, version)))

    @cached_property
    def _is_bounded(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    @cached_property
    def unknown_mixtures(self) -> UnknownMixtures:
        """The categories that stand in for an unknown one, by column."""
        return UnknownMixtures(self.columns, self.networks[0].network)

    @property
    def loss(self) -> Loss:
        """The loss that the networks were trained on."""
        return get_loss(self.link)

    def create_schema(self) -> TableSchema:
        """Return the schema that interprets hints for this model."""
        schema = TableSchema(self.columns, len(self.center), self.classes, self.target_names)
        training_scale = np.where(self.center == 0, 1.0, np.abs(self.center))
        schema.center, schema.scale = self.center, np.where(self.scale, self.scale, training_scale)
        return schema

    def encode_rows(self, X: Any, owner: str = "the model") -> FloatArray:
        """Encode a user's table as raw rows. `owner` names the model in error messages."""
        return TableReader(X).encode_rows(self.columns, owner)

    def compute_outputs(self, rows: FloatArray, threads: int = 1) -> FloatArray:
        """Return the outputs for raw rows, in the user's units, with shape (n, outputs)."""
        logits = np.empty((len(rows), len(self.center)))
        for each in self.networks:
            scores = self.unknown_mixtures.compute_logits(each.network, rows, threads)
            indices = each.outputs if len(self.networks) > 1 else slice(None)
            logits[:, indices] = self.link.reduce_scores(scores)
        outputs = self.link.apply(logits)
        if not self.link.gives_probabilities:
            outputs *= self.scale
            outputs += self.center
        return outputs.clip(self.low, self.high, outputs) if self._is_bounded else outputs

    def compute_probabilities(self, rows: FloatArray, threads: int = 1) -> FloatArray:
        """Return a classifier's outputs, with one column for each class."""
        outputs = self.compute_outputs(rows, threads)
        return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs

    def predict(self, rows: FloatArray, threads: int = 1) -> NDArray[Any]:
        """Return the targets or the class labels for raw rows."""
        if self.classes is not None:
            probabilities = self.compute_probabilities(rows, threads)
            return np.asarray(self.classes[probabilities.argmax(axis=1)])
        outputs = self.compute_outputs(rows, threads)
        return outputs[:, 0] if self.flat else outputs
