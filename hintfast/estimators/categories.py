"""Deciding which categories a model stores, and how its networks read them.

A column of up to `MAX_UNVALIDATED_CATEGORIES` is one-hot encoded. A larger one may hold
identifiers, so it is stored only if its cross-validated effects explain residuals that a model
of the other columns leaves. Past `MAX_ONE_HOT_CATEGORIES`, those effects are its features.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hintfast.data.columns import UNKNOWN_CODE, ColumnSpec
from hintfast.data.validation import FloatArray, IndexArray
from hintfast.estimators.features.category_effects import (
    BLOCK_COUNT,
    CategoryEffect,
    CategoryEffectEstimator,
)
from hintfast.estimators.features.encoding import compute_mean_and_std
from hintfast.estimators.members.configs import STRONG_REGULARIZATION
from hintfast.estimators.members.task import TrainingTask
from hintfast.estimators.members.trainer import MemberTrainer
from hintfast.estimators.planning import plan_architecture
from hintfast.estimators.search.budget import select_batch_size
from hintfast.estimators.search.folds import Fold, RowGroups
from hintfast.estimators.training_data import TrainingData
from hintfast.hints.base import Hint
from hintfast.hints.hard_constraints import derive_hard_constraints
from hintfast.hints.table_schema import TableSchema, find_column_orbits
from hintfast.models.network import ConstrainedNetwork

MAX_UNVALIDATED_CATEGORIES, MAX_ONE_HOT_CATEGORIES = 32, 256
MIN_IDENTIFIER_COUNT = 5
MIN_Z_SCORE, MIN_SLOPE_Z_SCORE = 3.0, 4.0  # higher for slopes, of which many are tested
MIN_GAIN = 5e-4  # a fraction of the targets' variance
MAX_RESPONSES, MAX_COVARIATES, MAX_SLOPES = 16, 16, 4
MAX_SLOPE_RESPONSES = 3
RANK_BIN_COUNT = 8
MIN_ROWS_PER_SITE = 20  # an inferred group that is smaller is taken for an individual
BASELINE_SAMPLE_ROWS, BASELINE_STEPS = 2000, (300, 2000)


@dataclass(frozen=True, eq=False)
class CategorySelection:
    """The training data and schema without the dropped categories, and the embeddings.

    `embeddings` maps a column to its effect tables, one a row. In those columns of `data`, a
    code has its cross-fitting block as a fraction: code + block / BLOCK_COUNT.
    """

    data: TrainingData
    schema: TableSchema
    embeddings: dict[int, FloatArray]


def select_categories(
    data: TrainingData,
    schema: TableSchema,
    hints: Mapping[str, Hint],
    sample: IndexArray,
    folds: Sequence[Fold],
    groups: RowGroups | None,
    rng: np.random.Generator,
) -> CategorySelection:
    """Validate the large category columns, and record every stored category's weight."""
    columns = list(schema.column_specs)
    partition = find_column_orbits(hints.values(), schema.names, schema.input_count)
    orbits = {j: orbit for orbit in partition for j in orbit}
    counts = [len(column.categories or ()) for column in columns]
    constrained = _find_constrained_columns(schema, hints)
    candidates = [
        j
        for j in np.argsort(counts, kind="stable").tolist()
        if j not in constrained
        and (counts[j] > MAX_UNVALIDATED_CATEGORIES or _identifies_copied_rows(data, j, counts[j]))
    ]
    embeddings = {}
    if candidates:
        active = data.get_active_indices()
        blocks = _assign_blocks(data, folds, groups, rng)
        residuals = _Residuals(data, schema, candidates, sample, rng)
        effects = residuals.find_effects(candidates, blocks[active])
        data = replace(data, rows=data.rows.copy())
        for j in candidates:
            if not any(effects.get(other) for other in orbits[j]):
                columns[j] = replace(columns[j], categories=(), ordered=False)
                data.rows[~np.isnan(data.rows[:, j]), j] = UNKNOWN_CODE
            elif counts[j] > MAX_ONE_HOT_CATEGORIES and not columns[j].ordered:
                tables = [each.table / np.std(each.held_out) for each in effects[j]]
                embeddings[j] = np.reshape(tables, (-1, (counts[j] + 1) * BLOCK_COUNT))
                data.rows[:, j] += blocks / BLOCK_COUNT
    for j, column in enumerate(columns):
        if column.categories:
            weights = sum(_sum_category_weights(data, other, counts[j]) for other in orbits[j])
            columns[j] = replace(column, category_weights=tuple(np.ravel(weights).tolist()))
    return CategorySelection(data, _replace_columns(schema, columns, data), embeddings)


def remove_cross_fitting(network: ConstrainedNetwork) -> ConstrainedNetwork:
    """Return the network with only the embedding entries that were estimated from all rows."""
    encoding = network.encoding
    if encoding.embedding_offsets is None or encoding.embedding_values is None:
        return network
    is_embedding = encoding.embedding_offsets >= 0
    encoding = replace(
        encoding,
        slope=np.where(is_embedding, 1.0, encoding.slope),
        high=np.where(is_embedding, encoding.high // BLOCK_COUNT, encoding.high),
        embedding_offsets=encoding.embedding_offsets // BLOCK_COUNT,
        embedding_values=encoding.embedding_values[::BLOCK_COUNT].copy(),
    )
    return network.create_copy(encoding=encoding)


def _identifies_copied_rows(data: TrainingData, column: int, category_count: int) -> bool:
    """Return whether each category recurs only in the merged copies of one row."""
    if category_count < MIN_IDENTIFIER_COUNT or data.active_indices is None:
        return False
    return bool(np.bincount(_read_codes(data, column) + 1)[1:].max(initial=0) == 1)


def _find_constrained_columns(schema: TableSchema, hints: Mapping[str, Hint]) -> set[int]:
    """Return the columns along which a hint is stated, whose ranks must therefore be stored."""
    if not any(column.ordered for column in schema.column_specs):
        return set()
    specs = (schema.create_spec(name, hint) for name, hint in hints.items())
    return {max(j, ~j) for spec in specs if spec.columns is not None for j in spec.columns.tolist()}


def _replace_columns(
    schema: TableSchema, columns: Sequence[ColumnSpec], data: TrainingData
) -> TableSchema:
    schema = copy.copy(schema)
    schema.column_specs, schema.training_rows = tuple(columns), data.rows
    return schema


def _read_codes(data: TrainingData, column: int) -> IndexArray:
    """Return the active rows' codes, with a missing value as unknown."""
    codes = data.rows[slice(None) if data.active_indices is None else data.active_indices, column]
    return np.floor(np.fmax(codes, UNKNOWN_CODE)).astype(np.int64)


def _sum_category_weights(data: TrainingData, column: int, category_count: int) -> FloatArray:
    """Return each category's total weight, in units of the mean weight of a row."""
    weights = data.get_weights(data.get_active_indices())
    totals = np.bincount(_read_codes(data, column) + 1, weights, category_count + 1)
    return np.asarray(totals[1:] / weights.mean())


def _assign_blocks(
    data: TrainingData, folds: Sequence[Fold], groups: RowGroups | None, rng: np.random.Generator
) -> IndexArray:
    """Assign each row a cross-fitting block, so that the blocks respect groups and folds."""
    active, blocks = data.get_active_indices(), np.ones(len(data.rows), np.int64)
    if groups is not None:
        group_count = int(groups.indices.max()) + 1
        # Large inferred groups are sites, such as shops, that new rows will come from again.
        if not groups.is_inferred or len(active) < MIN_ROWS_PER_SITE * group_count:
            return np.asarray(rng.permutation(group_count)[groups.indices] % (BLOCK_COUNT - 1) + 1)
    blocks[active] = rng.permutation(len(active)) % (BLOCK_COUNT - 1) + 1
    if groups is None and len(folds) > 1:
        for index, fold in enumerate(folds):
            if fold.validation_indices is not None:
                blocks[fold.validation_indices] = index % (BLOCK_COUNT - 1) + 1
    return blocks


class _Residuals:
    """What a baseline network without the candidate columns leaves of the active rows' targets."""

    def __init__(
        self,
        data: TrainingData,
        schema: TableSchema,
        candidates: Sequence[int],
        sample: IndexArray,
        rng: np.random.Generator,
    ) -> None:
        self._data, self._columns = data, schema.column_specs
        self._active = active = data.get_active_indices()
        self._weights = data.get_weights(active)
        columns = list(schema.column_specs)
        for j in candidates:
            columns[j] = replace(columns[j], categories=(), ordered=False)
        predictions = _predict_baseline(data, _replace_columns(schema, columns, data), sample, rng)
        predictions, targets = predictions[active], data.targets[active]
        self._min_gain = MIN_GAIN * float(np.var(targets, axis=0, dtype=np.float64).mean())
        responses = (targets - predictions).T
        if len(responses) > MAX_RESPONSES:
            projection = rng.normal(size=(MAX_RESPONSES, len(responses))) / len(responses) ** 0.5
            responses = np.einsum("ij,jk->ik", projection, responses)
        self._responses = list(responses)
        self._covariates = self._select_covariates(columns, predictions[:, 0])

    def _select_covariates(
        self, columns: Sequence[ColumnSpec], predictions: FloatArray
    ) -> list[FloatArray]:
        """Return the standardized inputs that correlate most with the predictions, and those."""
        stride = len(predictions) // BASELINE_SAMPLE_ROWS + 1
        sample, centered = self._active[::stride], predictions[::stride] - predictions.mean()
        terms = [
            (j, code)
            for j, column in enumerate(columns)
            for code in (
                [None] if column.categories is None or column.ordered else column.codes.values()
            )
        ]

        def read_term(indices: IndexArray, column: int, code: float | None) -> FloatArray:
            values = self._data.rows[indices, column]
            return _standardize(values if code is None else (values == code).astype(float))

        scores = [-abs(np.sum(read_term(sample, *term) * centered)) for term in terms]
        best = np.argsort(scores, kind="stable")[: MAX_COVARIATES - 1]
        return [_standardize(predictions), *(read_term(self._active, *terms[i]) for i in best)]

    def find_effects(
        self, candidates: Sequence[int], blocks: IndexArray
    ) -> dict[int, list[CategoryEffect]]:
        """Return each column's significant effects, by backfitting from coarse to fine columns."""
        estimators = {j: self._create_estimator(j, blocks) for j in candidates}
        effects: dict[int, dict[int, CategoryEffect]] = {j: {} for j in candidates}
        for _ in range(2 if len(candidates) > 1 else 1):
            for j, estimator in estimators.items():
                for k, effect in effects[j].items():
                    self._responses[k] = self._responses[k] + effect.held_out
                effects[j] = dict(self._fit_main_effects(estimator))
        return {j: [*effects[j].values(), *self._fit_slopes(estimators[j])] for j in candidates}

    def _create_estimator(self, column: int, blocks: IndexArray) -> CategoryEffectEstimator:
        codes, count = _read_codes(self._data, column), len(self._columns[column].categories or ())
        if self._columns[column].ordered:  # neighbouring ranks have similar effects
            codes, count = codes * RANK_BIN_COUNT // count, RANK_BIN_COUNT
        return CategoryEffectEstimator(codes, count, blocks, self._weights)

    def _fit_main_effects(
        self, estimator: CategoryEffectEstimator
    ) -> Iterator[tuple[int, CategoryEffect]]:
        """Yield the effects by response, and subtract them from the responses.

        The baseline attributes to a covariate the effects of categories that correlate with it.
        A regression within the categories (the fixed-effects estimator) undoes that first.
        """
        within = np.array([estimator.subtract_category_means(z) for z in self._covariates])
        weighted = within * self._weights
        gram = np.einsum("ik,jk->ij", weighted, within)
        gram += np.eye(len(gram)) * (1e-3 * self._weights.sum() + 5 * self._weights.mean())
        is_useful, fitted = False, []
        for response in self._responses:
            plain = estimator.estimate(response)
            is_useful |= plain.z_score > MIN_Z_SCORE and plain.gain > self._min_gain
            coefficients = np.linalg.solve(gram, np.einsum("ik,k->i", weighted, response))
            fitted.append(response - np.einsum("i,ik->k", coefficients, self._covariates))
        for k, response in enumerate(fitted if is_useful else ()):
            if (effect := estimator.estimate(response)).z_score > 0:
                self._responses[k] = response - effect.held_out
                yield k, effect

    def _fit_slopes(self, estimator: CategoryEffectEstimator) -> list[CategoryEffect]:
        """Return the strongest effects of the categories on the slope along a covariate."""
        slopes: list[CategoryEffect] = []
        for response in self._responses[:MAX_SLOPE_RESPONSES]:
            for covariate in reversed(self._covariates):
                slope = estimator.estimate(response * covariate)
                if slope.z_score > MIN_SLOPE_Z_SCORE and slope.gain > self._min_gain:
                    slopes = sorted([*slopes, slope], key=lambda each: -each.gain)[:MAX_SLOPES]
        return slopes


def _predict_baseline(
    data: TrainingData, schema: TableSchema, sample: IndexArray, rng: np.random.Generator
) -> FloatArray:
    """Train one unconstrained network, and return its outputs for all rows."""
    (unconstrained,) = derive_hard_constraints({}, schema).output_constraints
    task = TrainingTask(data, schema, unconstrained.outputs, {}, None)
    sample = sample[:: len(sample) // BASELINE_SAMPLE_ROWS + 1]
    architecture = plan_architecture(
        task, sample, unconstrained, Fold(data.active_indices, data.select_rows(sample[:1]))
    )
    batch_size = select_batch_size(len(data))
    step_count = int(np.clip(10 * len(data) // batch_size, *BASELINE_STEPS))
    network, _ = MemberTrainer(task, architecture, batch_size).train_member(
        STRONG_REGULARIZATION, step_count, int(rng.integers(2**63))
    )
    logits = network.logits(data.rows).reshape(len(data.rows), -1).astype(np.float64)
    return schema.link.apply(logits)


def _standardize(values: FloatArray) -> FloatArray:
    """Scale to mean 0 and variance 1, clip outliers, and replace missing values by 0."""
    present = values[~np.isnan(values)]
    if not len(present):
        return np.zeros(len(values))
    mean, std = compute_mean_and_std(present, np.ones(len(present)))
    return np.nan_to_num((values / std - mean / std).clip(-3, 3)) if std else np.zeros(len(values))
