"""`HintRegressor` and `HintClassifier`."""

import math
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from hintfast.data.records import set_public_module
from hintfast.data.validation import FloatArray, check_integer, check_real
from hintfast.estimators.base import TableEstimator, create_generator, warn_of_label_conflicts
from hintfast.estimators.incremental.replay import FitSettings
from hintfast.estimators.incremental.state import create_training_state, serialize_state
from hintfast.estimators.incremental.update import update_predictor
from hintfast.estimators.plan import create_fit_plan
from hintfast.estimators.search.folds import (
    FOLD_COUNT,
    find_row_groups,
    generate_splits,
    make_default_folds,
    make_splitter_folds,
    make_validation_fold,
    merge_duplicate_rows,
    select_originals,
)
from hintfast.estimators.soft_symmetries import add_soft_symmetries
from hintfast.estimators.training_data import FitInputs, name_hints
from hintfast.hints.base import Hint
from hintfast.hints.hard_constraints import derive_hard_constraints, is_hard_constraint
from hintfast.hints.table_schema import find_column_orbits
from hintfast.models.predictor import Predictor
from hintfast.training.history import History

SHARED_DOCUMENTATION = """
Parameters
----------
hints : list of Hint
    In the columns and units of the estimator's input. Monotonicity, oddness, invariance under
    a `Symmetry` and constant bounds are hard constraints, which hold for every input. The other
    hints, and those with ``exact=False``, are soft constraints.
effort : float
    A factor on the training budget, which at 1 is about a second for up to 10,000 rows.
cv : int, splitter or list of splits, optional
    The folds of the search over training configs. By default up to five, which keep copies of
    a row, and the rows of one subject, together.
schedule : optional
    Selects among "examples" and the soft constraints, in that order. By default `SimpleRotation`.
progress : bool
    Show a progress bar.
random_state : int, RandomState or Generator, optional
n_jobs : int, optional
    The number of members to train at once, through joblib. It does not change the result.

Attributes
----------
hints_ : dict
    The hints by name.
guaranteed_ : tuple of str
    The names of the hard constraints.
history_ : History
    One member's errors on the examples and the soft constraints, in the units of y.
predictor_ : Predictor
classes_ : array
    Of a classifier.
n_features_in_ : int
feature_names_in_ : array

Examples
--------"""


class HintEstimator(TableEstimator):
    """Training, shared by both estimators. A fit that fails or is interrupted changes nothing."""

    history_: History
    # Not requested by default, so that routing `groups` to an outer splitter raises no error.
    __metadata_request__fit: ClassVar = {"groups": False}

    def __init__(
        self,
        hints: Any = (),
        *,
        effort: float = 1.0,
        cv: Any = None,
        schedule: Any = None,
        progress: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.hints = hints
        self.effort = effort
        self.cv = cv
        self.schedule = schedule
        self.progress = progress
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        **params: Any,
    ) -> Self:
        """Fit to a table, and return the estimator.

        Parameters
        ----------
        X : array or data frame
            Any scales, missing values, text and categories. A float32 or float64 array in C order
            is used without copying, memory-mapped or not.
        y : array, series or data frame
        sample_weight : array, optional
            A weight of 0 is the same as dropping the row.
        groups : array, optional
            A label for each row. Validation keeps the rows of a group on one side of each split.
        X_val, y_val, sample_weight_val : optional
            A validation set that replaces the folds. No member is trained on it.
        **params
            With scikit-learn's metadata routing enabled, further metadata for the splitter.
        """
        inputs, validation = FitInputs(X, y, sample_weight, is_classifier(self)), None
        if X_val is not None or y_val is not None or sample_weight_val is not None:
            if X_val is None or y_val is None:
                raise ValueError("A validation set needs both X_val and y_val.")
            if self.cv is not None:
                raise ValueError("Pass cv or X_val, not both.")
            validation = FitInputs(X_val, y_val, sample_weight_val, is_classifier(self), "X_val")
        classes = inputs.find_classes() if is_classifier(self) else None
        split_parameters = self._route_split_parameters(groups, params)
        splits = None
        if self.cv is not None and not (groups is not None and isinstance(self.cv, Integral)):
            splits = generate_splits(self.cv, X, inputs.y, classes is not None, split_parameters)
        return self._fit(inputs, classes, groups, splits, validation)

    def _route_split_parameters(self, groups: Any, params: dict[str, Any]) -> dict[str, Any]:
        """Return the keyword arguments for the `split` method of `cv`."""
        given = params if groups is None else params | {"groups": groups}
        if not get_config()["enable_metadata_routing"]:
            for name in params:
                raise TypeError(
                    f"fit got the unexpected keyword argument {name!r}. Metadata for cv other "
                    "than groups needs sklearn.set_config(enable_metadata_routing=True)."
                )
            return given
        router = self.get_metadata_routing()
        router.validate_metadata(method="fit", params=given)
        return dict(router.route_params(caller="fit", params=given).splitter.split)

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the metadata of `fit` to the estimator itself and to the splitter in `cv`."""
        splitter = self.cv if hasattr(self.cv, "split") else check_cv()
        mapping = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=splitter, method_mapping=mapping)

    def _fit(
        self,
        inputs: FitInputs,
        classes: NDArray[Any] | None,
        groups: Any = None,
        splits: Iterable[tuple[Any, Any]] | None = None,
        validation: FitInputs | None = None,
    ) -> Self:
        _check_effort(self.effort)
        hints, rng = name_hints(self.hints), create_generator(self.random_state)
        schema = inputs.create_schema(hints, classes)
        constraints, sample = derive_hard_constraints(hints, schema), inputs.sample_indices(rng)
        if self.schedule is None:
            constraints = add_soft_symmetries(constraints, hints, schema)
        if classes is None:
            odd = (each.outputs for each in constraints.output_constraints if each.is_odd)
            inputs.fit_target_scaling(schema, sample, set().union(*odd))
        data, originals = merge_duplicate_rows(all_data := inputs.create_training_data(schema))
        training_state = create_training_state(all_data, inputs.max_weight, len(data))
        sample = select_originals(sample, originals)
        row_groups = find_row_groups(data, schema.is_categorical, groups)
        warn_of_label_conflicts(hints, data, sample, schema, row_groups)
        if validation is not None:
            validation_data = validation.create_training_data(validation.bind_schema(schema))
            folds = [make_validation_fold(data, validation_data, rng)]
        elif splits is not None:
            folds = make_splitter_folds(splits, data, originals, rng)
        else:
            fold_count = FOLD_COUNT if self.cv is None else check_integer(self.cv, "cv", 2)
            folds = make_default_folds(data, schema.loss, rng, row_groups, fold_count)
        plan = create_fit_plan(
            data,
            schema,
            hints,
            constraints,
            rng,
            sample=sample,
            folds=folds,
            groups=row_groups,
            effort=self.effort,
            schedule=self.schedule,
        )
        # A soft constraint may require a constant target to vary away from the training rows.
        is_constant = schema.is_constant_target & (len(constraints.names) == len(hints))
        template = Predictor(
            columns=(),
            networks=(),
            link=schema.link,
            center=schema.center,
            scale=np.where(is_constant, 0.0, schema.scale),
            low=constraints.low,
            high=constraints.high,
            classes=classes,
            target_names=schema.output_names,
            flat=inputs.y.ndim == 1,
            training_state=serialize_state(training_state),
        )
        self.predictor_, self.history_ = plan.train_predictor(
            template, rng, self.n_jobs, self.progress
        )
        self.hints_, self.guaranteed_ = hints, constraints.names
        return self

    def _partial_fit(self, X: Any, y: Any, declared: Any, sample_weight: Any) -> Self:
        inputs = FitInputs(X, y, sample_weight, is_classifier(self))
        if not self.__sklearn_is_fitted__():
            return self._fit(inputs, inputs.find_classes(declared) if is_classifier(self) else None)
        if declared is not None and set(np.asarray(declared).tolist()) != set(self.classes_):
            raise ValueError(f"classes must stay {self.classes_.tolist()}, as in the first fit.")
        _check_effort(self.effort)
        predictor, hints = self.predictor_, self._check_unchanged_constraints()
        columns = inputs.extend_columns(predictor.columns, hints, owner := type(self).__name__)
        schema = inputs.bind_schema(replace(predictor, columns=columns).create_schema(), owner)
        orbits = find_column_orbits(hints.values(), schema.names, schema.input_count)
        settings = FitSettings(
            hints, self.guaranteed_, orbits, self.effort, self.schedule, self.n_jobs, self.progress
        )
        data = inputs.create_training_data(schema)
        self.predictor_, self.history_ = update_predictor(
            predictor, data, columns, inputs.max_weight, settings, hints != self.hints_
        )
        self.hints_ = hints
        return self

    def _check_unchanged_constraints(self) -> dict[str, Hint]:
        """Return the hints by name, if `partial_fit` can continue with them."""
        hints = name_hints(self.hints)
        for name in self.hints_ | hints:
            old, new = self.hints_.get(name), hints.get(name)
            if new is None and name not in self.guaranteed_:
                raise ValueError(
                    f"partial_fit needs the hint {name!r} that the model was fitted with. Give it "
                    "again with set_params(hints=...)."
                )
            if old != new and (
                name in self.guaranteed_ or (new and (new.exact or is_hard_constraint(new)))
            ):
                raise ValueError(
                    f"partial_fit cannot add, change or drop the hard constraint {name!r}. "
                    "Call fit."
                )
        return hints


def _check_effort(effort: float) -> None:
    if not 0 < check_real(effort, "effort") < math.inf:
        raise ValueError(f"effort must be positive and finite, got {effort}.")


@set_public_module
class HintRegressor(RegressorMixin, HintEstimator):  # type: ignore[misc]
    __doc__ = f"""An ensemble of networks for one or several targets, constrained by hints.
{SHARED_DOCUMENTATION}
>>> import hintfast as hf
>>> weight, mpg = [[900], [1100], [1300], [1500], [1900]], [41, 33, 34, 25, 16]
>>> hints = [hf.Monotonicity(decreasing=[0]), hf.Approximation(low=0)]
>>> model = hf.HintRegressor(hints, random_state=0).fit(weight, mpg)
>>> model.guaranteed_
('monotonicity', 'approximation')
>>> light, heavy, lorry = model.predict([[1100], [1300], [40_000]]).tolist()
>>> light >= heavy >= lorry >= 0
True
"""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from further rows, and approach a fit on all the rows so far.

        The model stores no row, and keeps its constraints. A call usually updates the last
        weights, and refits each time the total weight has doubled. `sample_weight` has the same
        scale in all calls. On an estimator that is not fitted, this is `fit`.
        """
        return self._partial_fit(X, y, None, sample_weight)


@set_public_module
class HintClassifier(ClassifierMixin, HintEstimator):  # type: ignore[misc]
    __doc__ = f"""An ensemble of networks for two or more classes, constrained by hints.

With labels that are booleans, 0 and 1, or -1 and 1, hints refer to the probability of the
larger. With other labels, an asymmetric hint such as `Monotonicity` names its class with
``output=``: a label, or a `ClassIndex`.
{SHARED_DOCUMENTATION}
>>> import hintfast as hf
>>> debt, outcome = [[1], [2], [3], [6], [7], [8]], ["paid"] * 3 + ["default"] * 3
>>> hint = hf.Monotonicity(increasing=[0], output="default")
>>> hf.HintClassifier([hint], random_state=0).fit(debt, outcome).predict([[0], [100]]).tolist()
['paid', 'default']
"""

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from further rows, like `HintRegressor.partial_fit`.

        On an estimator that is not fitted, this is `fit`, and `classes` may list all the labels
        of this and later calls.
        """
        return self._partial_fit(X, y, classes, sample_weight)

    def predict_proba(self, X: Any) -> FloatArray:
        """Return the probability of each of `classes_`, with shape (n, classes)."""
        return np.asarray(self._predictor.compute_probabilities(*self._prepare_prediction(X)))
