"""Prediction tasks for the estimators: unprocessed data frames and known monotonic constraints."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold

import hintfast as hf


@dataclass
class Task:
    """A dataset. `monotonic_signs` maps a column name to 1 (increasing) or −1 (decreasing)."""

    X: pd.DataFrame
    y: np.ndarray
    is_classification: bool
    monotonic_signs: dict[str, int]

    def make_hints(self):
        increasing = [column for column, sign in self.monotonic_signs.items() if sign > 0]
        decreasing = [column for column, sign in self.monotonic_signs.items() if sign < 0]
        return [hf.Monotonicity(increasing, decreasing)] if self.monotonic_signs else []

    def make_estimator(self, hints, seed):
        estimator_class = hf.HintClassifier if self.is_classification else hf.HintRegressor
        return estimator_class(hints, random_state=seed)

    def make_folds(self, seed):
        splitter_class = StratifiedKFold if self.is_classification else KFold
        return splitter_class(5, shuffle=True, random_state=seed).split(self.X, self.y)

    def compute_loss(self, model, X, y):
        if self.is_classification:
            return log_loss(y, y_proba=model.predict_proba(X), labels=model.classes_)
        return mean_squared_error(y, model.predict(X))


def _parse_signs(constraints):
    """Parse column names separated by spaces. A leading minus marks a decreasing column."""
    return {name.lstrip("-"): -1 if name[0] == "-" else 1 for name in constraints.split()}


def _load_csv_task(name, constraints, data_directory):
    """Read a task whose target is the last column. ``"*"`` makes every column increasing."""
    frame = pd.read_csv(data_directory / f"{name}.csv", keep_default_na=False, na_values=[""])
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()
    signs = _parse_signs(" ".join(X) if constraints == "*" else constraints)
    return Task(X, y, set(y) == {0, 1}, signs)


def _load_array_task(load_arrays, is_classification, constraints, data_directory):
    X, y = load_arrays()
    return Task(pd.DataFrame(X).add_prefix("x"), y, is_classification, _parse_signs(constraints))


def _make_csv_loaders(**constraints_by_name):
    return {
        name: partial(_load_csv_task, name, constraints)
        for name, constraints in constraints_by_name.items()
    }


def _make_sklearn_loader(load_dataset, constraints="", *, is_classification):
    load_arrays = partial(load_dataset, return_X_y=True)
    return partial(_load_array_task, load_arrays, is_classification, constraints)


def _make_synthetic_loader(generate_dataset, constraints, **options):
    load_arrays = partial(generate_dataset, 1000, random_state=0, **options)
    return partial(_load_array_task, load_arrays, False, constraints)


# Each dictionary maps a name to a function that takes the data directory and returns a `Task`.
# The estimators' defaults were tuned on the eleven `TUNING_TASKS`.
TUNING_TASKS = _make_csv_loaders(
    auto_mpg="-weight -horsepower -displacement",
    california_housing="median_income",
    compas_train="priors_count juv_fel_count juv_misd_count juv_other_count",
    concrete="cement age slag fly_ash -water",
    credit_screening_raw="a8 a11 a15",
    esl="*",
    german_credit="duration credit_amount installment_commitment",
    heart_disease="trestbps chol",
    liver="*",
    pima="glucose bmi pedigree pregnancies age",
    yacht="froude",
)
OTHER_CSV_TASKS = _make_csv_loaders(
    breast_cancer_wisconsin="*",
    compas_test="priors_count juv_fel_count juv_misd_count juv_other_count",
    grid_stability="g1 g2 g3 g4",
    ionosphere="",
    sonar="",
    tic_tac_toe="*",
)
OTHER_TASKS = OTHER_CSV_TASKS | {
    "breast_cancer": _make_sklearn_loader(
        datasets.load_breast_cancer, "-x20 -x21 -x27", is_classification=True
    ),
    "diabetes": _make_sklearn_loader(datasets.load_diabetes, "x2 x3 x8", is_classification=False),
    "digits": _make_sklearn_loader(datasets.load_digits, is_classification=True),
    "wine": _make_sklearn_loader(datasets.load_wine, is_classification=True),
    "friedman1": _make_synthetic_loader(datasets.make_friedman1, "x3 x4", noise=1.0),
    "friedman1_wide": _make_synthetic_loader(
        datasets.make_friedman1, "x3 x4", noise=1.0, n_features=200
    ),
    "friedman2": _make_synthetic_loader(datasets.make_friedman2, "x0 x1 x2", noise=125.0),
    "friedman3": _make_synthetic_loader(datasets.make_friedman3, "-x0 x1 x2", noise=0.1),
}

# grid_stability is invariant under permutations of consumers 2, 3 and 4. These two transpositions,
# as mappings of column names, generate that group.
CONSUMER_PERMUTATIONS = [
    {f"{prefix}{a}": f"{prefix}{b}" for prefix in ("tau", "p", "g") for a, b in (pair, pair[::-1])}
    for pair in [(2, 3), (3, 4)]
]
