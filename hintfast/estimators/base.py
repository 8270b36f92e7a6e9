"""The base class of the three estimators."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from hintfast.data.records import create_pickle_state, split_pickle_state
from hintfast.data.validation import FloatArray, IndexArray
from hintfast.diagnostics.label_conflicts import describe_label_conflicts, find_label_conflicts
from hintfast.estimators.search.folds import RowGroups
from hintfast.estimators.training_data import TrainingData
from hintfast.hints.base import Hint
from hintfast.hints.built_in_hint import BuiltInHint
from hintfast.hints.table_schema import TableSchema
from hintfast.models.predictor import Predictor
from hintfast.models.records import deserialize_predictor, serialize_predictor

MIN_ROWS_FOR_THREADS = 1000
MAX_THREADS = 256


def create_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose fitted state is `predictor_`, `hints_` and `guaranteed_`."""

    predictor_: Predictor
    hints_: dict[str, Hint]
    guaranteed_: tuple[str, ...]
    n_jobs: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "predictor_" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(super().__getstate__())
        if "predictor_" not in attributes:
            return attributes
        return create_pickle_state(serialize_predictor(attributes.pop("predictor_")), attributes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        record, version, attributes = split_pickle_state(state)
        # A parameter that is newer than the pickle gets its default.
        for base in type(self).__mro__:
            if base.__module__ == "hintfast":
                self.__dict__.update(vars(base()))
        super().__setstate__(attributes)
        if record is not None:
            self.predictor_ = deserialize_predictor(record, version)

    @property
    def _predictor(self) -> Predictor:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.predictor_

    @property
    def n_features_in_(self) -> int:
        return len(self._predictor.columns)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        names = [column.name for column in self._predictor.columns]
        if not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ exists only if all column names are strings.")
        return np.array(names, object)

    @property
    def classes_(self) -> NDArray[Any]:
        if (classes := self._predictor.classes) is None:
            raise AttributeError("A regressor has no classes_.")
        return classes

    def _prepare_prediction(self, X: Any) -> tuple[FloatArray, int]:
        rows = self._predictor.encode_rows(X, type(self).__name__)
        if len(rows) < MIN_ROWS_FOR_THREADS:
            return rows, 1
        return rows, min(effective_n_jobs(self.n_jobs), MAX_THREADS)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict targets or class labels, bitwise identical for any batch size.

        Parameters
        ----------
        X : array or data frame
            Named columns may be in any order. An unknown category gets the average effect.
        """
        return self._predictor.predict(*self._prepare_prediction(X))


def warn_of_label_conflicts(
    hints: Mapping[str, Hint],
    data: TrainingData,
    sample: IndexArray,
    schema: TableSchema,
    row_groups: RowGroups | None,
) -> None:
    rows, labels = data.rows[sample], schema.center + schema.scale * data.targets[sample]
    groups = None if row_groups is None else row_groups.indices[sample]
    for name, hint in hints.items():
        if not isinstance(hint, BuiltInHint):
            continue
        targets = 1 - labels if schema.is_about_first_class(name, hint) else labels
        if conflicts := find_label_conflicts(
            hint, rows, targets, schema.copy_for_hint(hint), schema.is_categorical, groups=groups
        ):
            warnings.warn(
                f"The labels contradict the hint {name!r}: "
                f"{describe_label_conflicts(conflicts, schema)}. The model follows the hint, so "
                "check that it is correct.",
                skip_file_prefixes=(str(Path(__file__).parent),),
            )
