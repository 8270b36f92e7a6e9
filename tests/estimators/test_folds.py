"""Validation does not leak: copies act as weights, and subjects stay on one side of a split."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, cross_val_score

import hintfast as hf
from hintfast.data.row_groups import find_duplicate_rows, infer_row_groups
from hintfast.estimators.search.folds import find_row_groups, make_default_folds
from hintfast.estimators.training_data import TrainingData
from hintfast.objectives.losses import BinaryLogLoss


def make_regressor(**parameters):
    return hf.HintRegressor(**{"effort": 0.1, "random_state": 0} | parameters)


def make_visits(rng, subject_count, visit_count):
    """Return rows with four rounded traits per subject, and a large unexplained subject effect."""
    subjects = np.arange(subject_count).repeat(visit_count)
    traits = rng.normal(50, 15, (subject_count, 4)).round()[subjects]
    dose = rng.normal(size=len(subjects))
    y = traits[:, 0] / 15 + dose + 1.5 * rng.normal(size=subject_count)[subjects]
    return np.column_stack([traits, dose]), y, subjects


def assert_same_partition(actual, expected):
    pair_count = len(np.unique([actual, expected], axis=1).T)
    assert pair_count == len(np.unique(actual)) == len(np.unique(expected))


@given(st.integers(0, 2**32), st.integers(2, 6), st.sampled_from(["f4", "f8"]))
def test_copies_are_traced_to_their_first_occurrence(seed, width, dtype):
    rng = np.random.default_rng(seed)
    rows, sources = rng.normal(size=(40, width)).astype(dtype), rng.integers(40, size=100)
    rows[:, 1:][rng.random((40, width - 1)) < 0.1] = np.nan
    originals = find_duplicate_rows(rows[sources], np.arange(40.0)[sources, np.newaxis])
    assert originals.tolist() == [sources.tolist().index(source) for source in sources]


def test_equal_rows_of_few_discrete_columns_are_not_copies(rng):
    rows = rng.integers(3, size=(2000, 4)).astype(float)
    rows = np.column_stack([rows, 2 * rows])  # redundant columns do not make a row rarer
    targets = rng.integers(2, size=(2000, 1)).astype(float)
    assert find_duplicate_rows(rows, targets) is None
    originals = find_duplicate_rows(np.tile(rows, (3, 1)), np.tile(targets, (3, 1)))
    assert (np.unique_counts(originals).counts == 3).all()


def test_rows_at_a_common_zero_are_not_copies(rng):
    claims = rng.exponential(size=1000) * (rng.random(1000) < 0.6)
    rows = np.column_stack([claims, rng.integers(2, size=1000), rng.integers(3, size=1000)])
    targets = rng.integers(2, size=(1000, 1)).astype(float)
    assert find_duplicate_rows(rows, targets) is None
    source = claims.argmax()
    originals = find_duplicate_rows(*(np.vstack([each, each[source]]) for each in (rows, targets)))
    assert originals.tolist() == [*range(1000), source]


def test_noisy_targets_identify_copies_of_discrete_rows(rng):
    rows, targets = rng.integers(3, size=(200, 2)).astype(float), rng.normal(size=(200, 1))
    sources = np.append(np.arange(200), rng.integers(200, size=300))
    assert find_duplicate_rows(rows[sources], targets[sources]).tolist() == sources.tolist()


def test_parity_is_learned_from_repeated_observations(rng):
    X = rng.integers(2, size=(3000, 5))
    assert hf.HintClassifier(random_state=0).fit(X, X.sum(1) % 2).score(X, X.sum(1) % 2) == 1


@pytest.mark.parametrize("cv", [None, 3, KFold(2)], ids=str)
def test_bootstrapped_rows_cost_no_more_than_their_weights(rng, cv):
    X = rng.normal(size=(3200, 6))
    y = X[:, 0] + rng.logistic(size=3200) > 0
    drawn = rng.integers(200, size=1000)

    def compute_mean_loss(*arguments):
        models = (hf.HintClassifier(cv=cv, effort=0.3, random_state=seed) for seed in range(3))
        return np.mean(
            [log_loss(y[200:], m.fit(*arguments).predict_proba(X[200:])) for m in models]
        )

    weighted_loss = compute_mean_loss(X[:200], y[:200], np.bincount(drawn, minlength=200))
    assert compute_mean_loss(X[drawn], y[drawn]) < 1.05 * weighted_loss


def test_copies_count_as_weights_in_the_mean(rng):
    X, y = rng.normal(size=(100, 2)), np.arange(100) % 2
    rows = np.concatenate([np.arange(100), np.arange(1, 100, 2).repeat(2)])
    assert make_regressor().fit(X[rows], y[rows]).predict(X).mean() == pytest.approx(0.75, abs=0.05)


@pytest.mark.parametrize(("subject_count", "visit_count"), [(25, 8), (300, 2), (1000, 12)])
def test_subjects_are_inferred_from_their_traits(rng, subject_count, visit_count):
    X, _, subjects = make_visits(rng, subject_count, visit_count)
    order = rng.permutation(len(X))
    assert_same_partition(infer_row_groups(X[order], np.zeros(5, bool)), subjects[order])


def test_no_groups_are_inferred_without_evidence(rng):
    is_categorical = np.zeros(5, bool)
    independent = rng.integers(60, size=(3000, 4)).astype(float)
    with_transform = np.column_stack([independent, np.log1p(independent[:, 0])])
    assert infer_row_groups(with_transform, is_categorical) is None
    assert infer_row_groups(make_visits(rng, 19, 30)[0], is_categorical) is None


@pytest.mark.parametrize("label_type", [None, str, int])
def test_default_folds_keep_subjects_whole(rng, label_type):
    X, y, subjects = make_visits(rng, 60, 5)
    data = TrainingData(X, y[:, np.newaxis].astype(np.float32))
    groups = find_row_groups(data, np.zeros(5, bool), label_type and subjects.astype(label_type))
    folds = make_default_folds(data, BinaryLogLoss(), rng, groups)
    assert sorted(np.concatenate([fold.validation_indices for fold in folds])) == list(range(300))
    for fold in folds:
        assert not set(subjects[fold.training]) & set(subjects[fold.validation_indices])


def test_default_fit_on_visits_matches_grouped_validation(rng):
    (X, y, subjects), (X_test, y_test, _) = make_visits(rng, 100, 8), make_visits(rng, 2000, 1)
    grouped = make_regressor(cv=GroupKFold(), effort=0.5).fit(X, y, groups=subjects)
    default = make_regressor(effort=0.5).fit(X, y)
    assert default.score(X_test, y_test) > grouped.score(X_test, y_test) - 0.05


def test_splitter_gets_the_users_table_and_row_indices(rng):
    X = pd.DataFrame({"year": rng.integers(2020, 2024, 200), "x": rng.normal(size=200)})
    received = []

    class LastYearSplitter:
        def split(self, X, y=None):
            received.append(X)
            yield np.flatnonzero(X["year"] < 2023), np.flatnonzero(X["year"] == 2023)

        def get_n_splits(self, X=None, y=None):
            return 1

    weights = np.arange(200) % 4
    actual = make_regressor(cv=LastYearSplitter()).fit(X, X["x"], weights).predict(X)
    expected = make_regressor(cv=list(LastYearSplitter().split(X))).fit(X, X["x"], weights)
    assert received[0] is X
    np.testing.assert_array_equal(actual, expected.predict(X))


def test_groups_of_another_length_are_rejected(rng):
    with pytest.raises(ValueError, match=r"50 rows, but groups has shape \(49,\)"):
        make_regressor().fit(rng.normal(size=(50, 2)), np.arange(50), groups=np.arange(49))


@pytest.mark.parametrize("inner_cv", [None, GroupKFold(2)], ids=str)
def test_metadata_routing_sends_groups_to_the_splitters_that_request_them(rng, inner_cv):
    X, y, subjects = make_visits(rng, 12, 6)
    model, outer_cv = make_regressor(cv=inner_cv, effort=0.02), GroupKFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(model, X, y, cv=outer_cv, params={"groups": subjects})
    expected = [
        model.fit(X[train], y[train], groups=inner_cv and subjects[train]).score(X[test], y[test])
        for train, test in outer_cv.split(X, y, subjects)
    ]
    np.testing.assert_array_equal(scores, expected)


def test_metadata_routing_passes_an_alias_to_the_inner_splitter(rng):
    X, y, subjects = make_visits(rng, 12, 6)
    expected = make_regressor(cv=GroupKFold(2)).fit(X, y, groups=subjects).predict(X)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_regressor(cv=GroupKFold(2).set_split_request(groups="subjects"))
        np.testing.assert_array_equal(model.fit(X, y, subjects=subjects).predict(X), expected)
    with pytest.raises(TypeError, match="unexpected keyword argument 'subjects'"):
        model.fit(X, y, subjects=subjects)
