"""The state that `partial_fit` continues from, and its form as a flat mapping of arrays."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hintfast.data.columns import UNKNOWN_CODE, ColumnSpec
from hintfast.data.reader import iterate_row_chunks
from hintfast.data.validation import FloatArray, IndexArray
from hintfast.estimators.blas import limit_blas_threads
from hintfast.estimators.incremental.posterior import Posterior
from hintfast.estimators.incremental.summary import RowSummary, summarize_rows
from hintfast.estimators.training_data import TrainingData
from hintfast.models.predictor import Predictor

MAX_SUMMARY_ROWS, MIN_SUMMARY_ROWS, MAX_SUMMARY_CELLS = 4000, 500, 1 << 16


@dataclass(frozen=True, eq=False)
class Totals:
    """Sums over all the rows so far, with weights in multiples of `weight_unit`.

    Attributes
    ----------
    weight_unit : float
        The largest `sample_weight` of the first call, which keeps squared weights in range.
    weight, squared_weight : float
    target_sums : array of shape (outputs,)
    refit_weight : float
        `weight` at the last fit, or at the last attempt to refit.
    fit_target_means : array of shape (outputs,)
        The targets' means at the last fit.
    category_weight_unit : float
        The unit of `ColumnSpec.category_weights`.
    """

    weight_unit: float
    weight: float
    squared_weight: float
    target_sums: FloatArray
    refit_weight: float
    fit_target_means: FloatArray
    category_weight_unit: float

    @property
    def row_weight(self) -> float:
        """The weight of one effective row (Kish, 1965)."""
        return self.squared_weight / self.weight

    def add_data(self, data: TrainingData) -> Totals:
        """Return the totals that include the active rows of `data`."""
        weights = data.get_weights(data.get_active_indices())
        return replace(
            self,
            weight=self.weight + weights.sum(),
            squared_weight=self.squared_weight + np.sum(weights**2),
            target_sums=self.target_sums + weights.sum() * data.compute_mean_targets(),
        )


@dataclass(frozen=True, eq=False)
class NetworkState:
    """The estimation of one ensemble's output weights since it was trained.

    Attributes
    ----------
    basis_indices : array of shape (D,)
    trained_coefficients : array of shape (outputs, D)
        The coefficients that training gave.
    class_frequencies : array
        The smoothed log frequencies of the classes when the curvature was last computed.
    embedding_curvatures : array
        The loss's curvature in an entry of each embedding table, per unit of weight.
    """

    basis_indices: IndexArray
    trained_coefficients: FloatArray
    class_frequencies: FloatArray
    embedding_curvatures: FloatArray
    posterior: Posterior


@dataclass(frozen=True, eq=False)
class TrainingState:
    """`networks` has an entry for each of the predictor's, or is empty directly after a fit."""

    totals: Totals
    summary: RowSummary
    networks: tuple[NetworkState, ...] = ()

    def add_data(self, data: TrainingData) -> TrainingState:
        """Add rows to the totals and the summary."""
        summary, active = self.summary, data.get_active_indices()
        for chunk in iterate_row_chunks(data.rows[: len(active)]):
            summary = summary.add_rows(data.rows[active[chunk]], data.get_weights(active[chunk]))
        return replace(self, totals=self.totals.add_data(data), summary=summary)


class Model(NamedTuple):
    """A predictor with its training state, which supersedes `predictor.training_state`."""

    predictor: Predictor
    state: TrainingState


def create_training_state(
    data: TrainingData, weight_unit: float, distinct_count: int
) -> TrainingState:
    """Summarize the rows of a fit, whose weights are in multiples of `weight_unit`.

    `distinct_count` is the number of rows that the fit has after it merges duplicates.
    """
    rng = np.random.default_rng(0)
    zeros = np.zeros(data.targets.shape[1])
    totals = Totals(weight_unit, 0, 0, zeros, 0, zeros, 0).add_data(data)
    limit = np.clip(MAX_SUMMARY_CELLS // data.rows.shape[1], MIN_SUMMARY_ROWS, MAX_SUMMARY_ROWS)
    sample = data.sample_indices(int(limit), rng)
    weights = data.get_weights(sample)
    with limit_blas_threads():
        summary = summarize_rows(data.rows[sample], weights / weights.sum() * totals.weight, rng)
    totals = replace(
        totals,
        refit_weight=totals.weight,
        fit_target_means=totals.target_sums / totals.weight,
        category_weight_unit=totals.weight / distinct_count,
    )
    return TrainingState(totals, summary)


def add_category_weights(
    columns: Sequence[ColumnSpec], data: TrainingData, orbits: Sequence[Sequence[int]], unit: float
) -> tuple[ColumnSpec, ...]:
    """Add the rows' weights, in multiples of `unit`. The columns of an orbit share their sums."""
    updated, active = list(columns), data.get_active_indices()
    for orbit in orbits:
        if category_weights := columns[orbit[0]].category_weights:
            codes = np.fmax(data.rows[np.ix_(active, orbit)], UNKNOWN_CODE).astype(np.intp)
            weights = data.get_weights(active).repeat(len(orbit)) / unit
            sums = np.bincount(codes.ravel() + 1, weights, len(category_weights) + 1)[1:]
            category_weights = tuple((sums + category_weights).tolist())
            for j in orbit:
                updated[j] = replace(columns[j], category_weights=category_weights)
    return tuple(updated)


# The keys in model files, in the order of each class's fields.
FILE_KEYS: dict[type, tuple[str, ...]] = {
    Totals: (
        *("weight_unit", "weight", "squared_weight", "target_sums", "refit_weight"),
        *("fit_target_means", "category_weight_unit"),
    ),
    RowSummary: (
        *("edges", "bin_weights", "bin_scores", "component_weights", "score_sums"),
        *("squared_score_sums", "product_sums"),
    ),
    NetworkState: (
        *("basis_indices", "trained_coefficients", "class_frequencies", "embedding_curvatures"),
        "posterior",
    ),
    Posterior: (
        *("prior_mean", "mean", "precision", "information", "squared_residuals", "ridge"),
        *("prior_weight", "row_weight", "squared_row_weight", "selection_weight"),
    ),
}


def serialize_state(state: TrainingState) -> dict[str, NDArray[Any]]:
    """Return the value of `Predictor.training_state`."""
    arrays = dict(_flatten_fields(state.totals, "totals"))
    arrays.update(_flatten_fields(state.summary, "summary"))
    for index, network in enumerate(state.networks):
        arrays.update(_flatten_fields(network, f"networks.{index}"))
    return arrays


def _flatten_fields(value: Any, prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, field_value in zip(FILE_KEYS[type(value)], vars(value).values(), strict=True):
        if isinstance(field_value, Posterior):
            yield from _flatten_fields(field_value, f"{prefix}.{name}")
        else:
            dtype = np.int64 if name == "basis_indices" else np.float64
            yield f"{prefix}.{name}", np.asarray(field_value, dtype, order="C")


def deserialize_state(arrays: Mapping[str, NDArray[Any]], network_count: int) -> TrainingState:
    """Invert `serialize_state`."""

    def read_fields(cls: type[Any], prefix: str) -> Any:
        values = []
        for name, field in zip(FILE_KEYS[cls], fields(cls), strict=True):
            key = f"{prefix}.{name}"
            if field.type is Posterior:
                values.append(read_fields(Posterior, key))
            elif key in arrays:
                values.append(float(arrays[key]) if field.type is float else arrays[key])
            else:
                raise ValueError(f"The model's training state has no entry {key!r}. Call fit.")
        return cls(*values)

    indices = range(network_count if "networks.0.basis_indices" in arrays else 0)
    networks = tuple(read_fields(NetworkState, f"networks.{index}") for index in indices)
    return TrainingState(
        read_fields(Totals, "totals"), read_fields(RowSummary, "summary"), networks
    )
