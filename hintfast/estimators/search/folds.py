"""The splits of the rows on which the search trains and validates its configs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import check_cv

from hintfast.data.row_groups import find_duplicate_rows, infer_row_groups
from hintfast.data.validation import IndexArray
from hintfast.estimators.training_data import TrainingData
from hintfast.objectives.losses import Loss

FOLD_COUNT = 5
SUFFICIENT_VALIDATION_ROWS = 1400  # over all folds, so a larger table uses fewer folds
MAX_VALIDATION_ROWS = 10_000
MAX_SEARCH_ROWS = 200_000
MAX_TRAINING_LOSS_WEIGHT = 0.3


@dataclass(frozen=True, eq=False)
class Fold:
    """One split.

    Attributes
    ----------
    training : array or None
        Indices of the training data's rows; None stands for all.
    validation : TrainingData
    informative_columns : frozenset of int
        The columns that feature selection finds in this fold's training rows.
    validation_indices : array or None
        The validation rows' indices in the training data, if they are part of it.
    """

    training: IndexArray | None
    validation: TrainingData
    informative_columns: frozenset[int] = frozenset()
    validation_indices: IndexArray | None = None

    def select_from(self, data: TrainingData) -> Fold:
        """Return the same split of recoded training data."""
        if self.validation_indices is None:
            return self
        rows = data.rows[self.validation_indices]
        return replace(self, validation=replace(self.validation, rows=rows))


@dataclass(frozen=True, eq=False)
class RowGroups:
    """A group index for each row, from 0. A split keeps each group on one side."""

    indices: IndexArray
    is_inferred: bool


def merge_duplicate_rows(data: TrainingData) -> tuple[TrainingData, IndexArray | None]:
    """Add each copy's weight to its original.

    Return the data, and the index of each row's original, or None if there are no copies.
    """
    active_data = data if data.active_indices is None else data.select_rows(data.active_indices)
    if (found := find_duplicate_rows(active_data.rows, active_data.targets)) is None:
        return data, None
    originals, active = np.arange(len(data.rows)), data.get_active_indices()
    originals[active] = active[found]
    weights = np.bincount(originals[active], data.get_weights(active), len(originals))
    merged = replace(data, weights=weights / weights.max(), active_indices=np.flatnonzero(weights))
    return merged, originals


def select_originals(indices: IndexArray, originals: IndexArray | None) -> IndexArray:
    """Return the distinct originals of the rows at these indices."""
    return indices if originals is None else np.unique(originals[indices])


def find_row_groups(
    data: TrainingData, is_categorical: NDArray[np.bool], groups: Any = None
) -> RowGroups | None:
    """Encode the user's `groups`, or else infer groups from the rows."""
    active = slice(None) if data.active_indices is None else data.active_indices
    if groups is None:
        found = infer_row_groups(data.rows[active], is_categorical)
    elif (labels := np.asarray(groups)).shape in ((len(data.rows),), (len(data.rows), 1)):
        codes: dict[object, int] = {}
        found = np.array([codes.setdefault(x, len(codes)) for x in labels.ravel()[active].tolist()])
    else:
        raise ValueError(f"X has {len(data.rows)} rows, but groups has shape {labels.shape}.")
    if found is None:
        return None
    indices = np.zeros(len(data.rows), np.int64)
    indices[active] = found
    return RowGroups(indices, is_inferred=groups is None)


def make_default_folds(
    data: TrainingData,
    loss: Loss,
    rng: np.random.Generator,
    groups: RowGroups | None = None,
    fold_count: int = FOLD_COUNT,
) -> list[Fold]:
    """Split at random, stratified by class or by the first target, with groups kept whole."""
    pool = rng.permutation(data.sample_indices(MAX_SEARCH_ROWS, rng))
    if groups is None and len(pool) < fold_count:
        return [_make_fold(data, pool, pool)]
    targets = data.targets[pool]
    strata = targets[:, 0] + 2 * (targets == 1).argmax(axis=1)
    fold_count = max(fold_count, len(pool) // MAX_VALIDATION_ROWS)
    if groups is None:
        pool = pool[np.argsort(strata, kind="stable")]
        assignments = _assign_round_robin(len(pool), fold_count, rng)
    else:
        assignments = _assign_groups(groups.indices[pool], strata, fold_count, rng)
    validation_totals = np.cumsum(np.bincount(assignments))
    used_count = np.searchsorted(validation_totals[:-1], SUFFICIENT_VALIDATION_ROWS) + 1
    folds = [
        _make_fold(data, pool[assignments != k], pool[assignments == k]) for k in range(used_count)
    ]
    # Training rows would make a classifier's temperature scaling overconfident.
    if groups is not None and groups.is_inferred and not loss.is_classification:
        return _add_training_loss(folds, data, groups)
    return folds


def _add_training_loss(folds: list[Fold], data: TrainingData, groups: RowGroups) -> list[Fold]:
    """Give some training rows a small weight in each fold's validation loss.

    In a panel every subject has several rows, and new rows come from new subjects. Inferred
    groups among many single rows look instead like rows drawn at random, so some new rows will
    fall in known groups. Of two configs that serve new groups alike, the closer fit should then
    win. The weight is the smaller of the fractions of single and of grouped rows.
    """
    sizes = np.bincount(groups.indices[data.get_active_indices()])
    single_fraction = np.count_nonzero(sizes == 1) / sizes.sum()
    fraction = min(single_fraction, 1 - single_fraction, MAX_TRAINING_LOSS_WEIGHT)
    if not fraction:
        return folds
    weighted_folds = []
    for fold in folds:
        assert fold.training is not None
        assert fold.validation_indices is not None
        known = fold.training[: len(fold.validation_indices) // 2 + 1]  # in random order
        indices = np.append(fold.validation_indices, known)
        new_weights, known_weights = map(data.get_weights, (fold.validation_indices, known))
        factor = fraction / (1 - fraction) * new_weights.sum() / known_weights.sum()
        validation = replace(
            data.select_rows(indices), weights=np.append(new_weights, factor * known_weights)
        )
        weighted_folds.append(replace(fold, validation=validation, validation_indices=indices))
    return weighted_folds


def _assign_round_robin(count: int, fold_count: int, rng: np.random.Generator) -> IndexArray:
    """Shuffle each round, so that no fold always gets the smallest targets."""
    rounds = np.tile(np.arange(fold_count), (-(-count // fold_count), 1))
    return rng.permuted(rounds, axis=1).ravel()[:count]


def _assign_groups(
    groups: IndexArray, strata: NDArray[Any], fold_count: int, rng: np.random.Generator
) -> IndexArray:
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise ValueError(
            "groups has 1 distinct value among the rows of positive weight, but validation "
            "needs at least 2."
        )
    order = rng.permutation(len(sizes))
    order = order[np.argsort((np.bincount(groups, strata) / sizes)[order], kind="stable")]
    assignments = np.empty(len(sizes), np.int64)
    assignments[order] = _assign_round_robin(len(sizes), min(fold_count, len(sizes)), rng)
    return assignments[groups]


def generate_splits(
    cv: Any, X: Any, y: Any, is_classification: bool, split_parameters: Mapping[str, Any]
) -> Iterable[tuple[Any, Any]]:
    """Call the user's `cv` on the user's own table, so that its indices are the user's."""
    splitter = check_cv(cv, y, classifier=is_classification)
    return splitter.split(X, y, **split_parameters)  # type: ignore[no-any-return]


def make_splitter_folds(
    splits: Iterable[tuple[Any, Any]],
    data: TrainingData,
    originals: IndexArray | None,
    rng: np.random.Generator,
) -> list[Fold]:
    """Turn the user's splits into folds. All copies of a row go to the side of a random one."""
    is_representative = np.ones(len(data.rows), bool)
    if originals is not None:
        order = rng.permutation(len(originals))
        is_representative[:] = False
        is_representative[order[np.unique(originals[order], return_index=True)[1]]] = True

    def select_active_rows(side: Any) -> IndexArray:
        try:
            indices = np.arange(len(data.rows))[np.asarray(side)]
        except IndexError:
            raise ValueError(f"cv must give row indices from 0 to {len(data.rows) - 1}.") from None
        # A side without any representative keeps its copies, rather than be empty.
        for candidates in indices[is_representative[indices]], indices:
            selected = select_originals(candidates, originals)
            if len(active := selected[data.get_weights(selected) > 0]):
                return np.asarray(active)
        raise ValueError("cv gives a split with no rows of positive weight on one side.")

    folds = []
    for split in splits:
        training, validation = map(select_active_rows, split)
        folds.append(_make_fold(data, training, rng.permutation(validation)))
    if not folds:
        raise ValueError("cv gives no splits. A generator serves one fit only; pass a list.")
    return folds


def _make_fold(data: TrainingData, training: IndexArray, validation: IndexArray) -> Fold:
    if len(validation) > 2 * MAX_VALIDATION_ROWS:
        validation = validation[:: -(-len(validation) // MAX_VALIDATION_ROWS)]
    return Fold(training, data.select_rows(validation), validation_indices=validation)


def make_validation_fold(
    data: TrainingData, validation: TrainingData, rng: np.random.Generator
) -> Fold:
    """Return the one fold that trains on all of `data` and validates on the user's own rows."""
    return Fold(
        data.active_indices,
        validation.select_rows(validation.sample_indices(MAX_VALIDATION_ROWS, rng)),
    )
