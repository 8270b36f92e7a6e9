"""Hard constraints hold for every input, alone and combined, or `fit` raises `ValueError`."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

import hintfast as hf

pytestmark = pytest.mark.filterwarnings("ignore:The labels contradict")

SWAP = hf.Symmetry({0: 1, 1: 0})
NEGATION = hf.Symmetry(negate=[0, 1, 2])
HINTS = {
    "monotonicity": hf.Monotonicity(increasing=[0], decreasing=[2]),
    "invariance": hf.Invariance(SWAP),
    "oddness": hf.Oddness(NEGATION),
    "approximation": hf.Approximation(-1.5, 1.5),
}
COMBINATIONS = [names for n in (1, 2, 4) for names in itertools.combinations(HINTS, n)]
TOLERANCE = 1e-5


def make_regressor(*hints, **options):
    return hf.HintRegressor(list(hints), **{"effort": 0.02, "random_state": 0} | options)


def make_classifier(*hints):
    return hf.HintClassifier(list(hints), effort=0.02, random_state=0)


def make_contradicting_table(row_count=300, seed=0):
    """Return uncentered rows with missing values, and targets that violate all of `HINTS`."""
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 1, (row_count, 4))
    y = 2 * np.sin(2 * X[:, 0]) + X[:, 1] + np.cos(3 * X[:, 2]) + X[:, 3] * X[:, 0]
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


def make_probe_rows(row_count=5000):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(row_count, 4)) * 10 ** rng.uniform(-1, 3, (row_count, 1))
    X[rng.random(X.shape) < 0.1] = np.nan
    return X


def increase_column(X, column):
    shifted = X.copy()
    shifted[:, column] += 10 ** np.random.default_rng(2).uniform(-3, 3, len(X))
    return shifted


def assert_constraints_hold(names, predict, tolerance, total=0, bounds=(-1.5, 1.5)):
    X = make_probe_rows()
    predictions = predict(X)
    assert predictions.std() > 100 * tolerance
    if "monotonicity" in names:
        assert (predict(increase_column(X, 0)) - predictions).min() >= -tolerance
        assert (predict(increase_column(X, 2)) - predictions).max() <= tolerance
    if "invariance" in names:
        assert np.abs(predict(X[:, [1, 0, 2, 3]]) - predictions).max() <= tolerance
    if "oddness" in names:
        assert np.abs(predict(X * [-1, -1, -1, 1]) + predictions - total).max() <= tolerance
    if "approximation" in names:
        assert bounds[0] <= predictions.min() <= predictions.max() <= bounds[1]


@pytest.mark.parametrize("names", COMBINATIONS, ids="+".join)
def test_constraints_hold_after_fit_partial_fit_and_pickling(names):
    X, y = make_contradicting_table()
    model = make_regressor(*(HINTS[name] for name in names)).fit(X, y)
    assert model.guaranteed_ == names
    assert_constraints_hold(names, model.predict, TOLERANCE * y.std())
    model.partial_fit(*make_contradicting_table(seed=1))
    assert_constraints_hold(names, pickle.loads(pickle.dumps(model)).predict, TOLERANCE * y.std())


@pytest.mark.parametrize("name", HINTS)
def test_probe_rows_detect_unconstrained_model(name):
    model = make_regressor().fit(*make_contradicting_table())
    with pytest.raises(AssertionError):
        assert_constraints_hold([name], model.predict, 1e-3)


@pytest.mark.parametrize(
    "options", [{"effort": 0.3}, {"cv": 2}, {"n_jobs": 2}, {"schedule": hf.MaximumError()}], ids=str
)
def test_constraints_hold_under_each_option_with_soft_constraint(options):
    X, y = make_contradicting_table(100)
    model = make_regressor(*HINTS.values(), hf.Convexity([3]), **options).fit(X, y)
    assert_constraints_hold(HINTS, model.predict, TOLERANCE * y.std())


def test_constraints_hold_on_large_table():
    X, y = make_contradicting_table(100_000)
    assert_constraints_hold(
        HINTS, make_regressor(*HINTS.values()).fit(X, y).predict, TOLERANCE * y.std()
    )


def test_constraints_hold_for_probabilities():
    X, y = make_contradicting_table()
    hints = HINTS | {"approximation": hf.Approximation(0.1, 0.9)}
    model = make_classifier(*hints.values()).fit(X, y > 2)
    assert_constraints_hold(HINTS, lambda X: model.predict_proba(X)[:, 1], TOLERANCE, 1, (0.1, 0.9))


def test_constraints_apply_to_named_first_class():
    X, y = make_contradicting_table()
    hints = hf.Monotonicity([0], [2], output="ham"), hf.Approximation(0.2, 0.7, output="ham")
    model = make_classifier(*hints).fit(X, np.where(y > 2, "spam", "ham"))
    ham = model.predict_proba(make_probe_rows())[:, 0]
    assert (ham.min(), ham.max()) == pytest.approx((0.2, 0.7), abs=1e-15)
    assert_constraints_hold(["monotonicity"], lambda X: model.predict_proba(X)[:, 0], TOLERANCE)


def test_invariance_holds_for_three_classes():
    X, y = make_contradicting_table()
    model = make_classifier(hf.Invariance(SWAP)).fit(X, np.digitize(y, [1, 3]))
    assert_constraints_hold(["invariance"], model.predict_proba, TOLERANCE)


def test_odd_model_of_uncentered_data_is_zero_at_origin():
    X = np.random.default_rng(0).uniform(5, 10, (100, 2))
    model = make_regressor(hf.Oddness(), effort=0.1).fit(X, X.sum(axis=1))
    assert model.predict([[0, 0]]) == 0
    assert model.score(-X, -X.sum(axis=1)) > 0.95


def test_oddness_makes_bounds_symmetric():
    X, y = make_contradicting_table()
    predictions = (
        make_regressor(hf.Oddness(), hf.Approximation(high=1)).fit(X, y).predict(make_probe_rows())
    )
    assert (predictions.min(), predictions.max()) == (-1, 1)


def test_constraints_apply_per_target():
    X, y = make_contradicting_table()
    Y = pd.DataFrame({"increasing": y, "unconstrained": -5 * np.nan_to_num(X[:, 0]), "odd": y})
    hints = hf.Monotonicity([0], [2], output="increasing"), hf.Oddness(NEGATION, output="odd")
    model = make_regressor(
        *hints, hf.Convexity([3], output=["unconstrained", "odd"]), effort=0.1
    ).fit(X, Y)
    assert_constraints_hold(["monotonicity"], lambda X: model.predict(X)[:, 0], TOLERANCE * y.std())
    assert_constraints_hold(["oddness"], lambda X: model.predict(X)[:, 2], TOLERANCE * y.std())
    assert np.corrcoef(model.predict(X)[:, 1], Y["unconstrained"])[0, 1] > 0.95


def test_monotonicity_applies_to_its_column_after_category_encoding():
    rng = np.random.default_rng(0)
    sizes = pd.CategoricalDtype(["small", "medium", "large", "huge"], ordered=True)
    X = pd.DataFrame({"city": rng.choice(list("abcde"), 300), "x": rng.normal(size=300)})
    X["size"] = pd.Series(rng.choice(sizes.categories[:3], 300), dtype=sizes)
    y = X.x.abs() + (X.city == "c") + 2 * (X["size"] == "medium")
    model = make_regressor(hf.Monotonicity(["size"], [1])).fit(X, y)
    by_size = [model.predict(X.assign(size=size)) for size in sizes.categories]
    assert np.diff(by_size, axis=0).min() >= -TOLERANCE
    assert np.mean(by_size[1] - by_size[0]) > 0.5
    assert (model.predict(X.assign(x=X.x + 0.5)) - model.predict(X)).max() <= TOLERANCE


def test_swapped_columns_share_categories():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"home": rng.choice(list("abc"), 300), "away": rng.choice(list("bcd"), 300)})
    swap = hf.Symmetry({"home": "away", "away": "home"})
    model = make_classifier(hf.Oddness(swap)).fit(X, X.home < X.away)
    games = pd.DataFrame(itertools.product([*"abcdz", None], repeat=2), columns=X.columns)
    wins = model.predict_proba(games)[:, 1]
    losses = model.predict_proba(games.rename(columns=swap.move))[:, 1]
    np.testing.assert_allclose(wins + losses, 1, atol=TOLERANCE)
    assert model.predict([["a", "d"], ["d", "a"]]).tolist() == [True, False]


def test_committee_classifier_is_monotone():
    X, y = make_contradicting_table()
    model = hf.CommitteeClassifier([HINTS["monotonicity"]], random_state=0).fit(X, y > 2)
    assert model.guaranteed_ == ("monotonicity",)
    assert_constraints_hold(["monotonicity"], lambda X: model.predict(X).astype(float), 0)


PERMUTATION_GENERATORS = SWAP, hf.Symmetry({j: (j + 1) % 8 for j in range(8)})


@pytest.mark.parametrize(
    ("hints", "cause"),
    [
        ([hf.Invariance(*PERMUTATION_GENERATORS)], "'invariance'.*over 1024"),
        ([hf.Oddness(SWAP), hf.Invariance(SWAP)], "'oddness', 'invariance'.*constant"),
        ([hf.Oddness(hf.Symmetry({0: 1, 1: 2, 2: 0}))], "'oddness'.*constant"),
        ([hf.Oddness(), hf.Approximation(low=0)], "'oddness', 'approximation'.*constant"),
        ([hf.Approximation(1, 1)], "constant"),
        ([hf.Approximation(low=2), hf.Approximation(high=1)], "'approximation_2'.*no value"),
        ([hf.Monotonicity([0]), hf.Monotonicity([], [0])], "'monotonicity_2'.*column 0"),
        ([hf.Monotonicity([0], [1]), hf.Invariance(SWAP)], "'invariance'.*ignored"),
        ([hf.Monotonicity([2]), hf.Invariance(NEGATION)], "column 2.*ignored"),
        ([hf.Monotonicity([3]), hf.Oddness(NEGATION)], "column 3.*ignored"),
    ],
    ids=str,
)
def test_infeasible_hard_constraints_are_rejected_by_name(hints, cause):
    X = np.random.default_rng(0).normal(size=(30, 8))
    with pytest.raises(ValueError, match=f"{cause}.*exact=False"):
        make_regressor(*hints).fit(X, X[:, 0])


@pytest.mark.parametrize(
    "hint",
    [
        hf.Convexity([0], exact=True),
        hf.Monotonicity([0], points="data", exact=True),
        hf.Invariance(hf.Shift([0], (0, 1)), exact=True),
    ],
    ids=str,
)
def test_unsupported_exact_hint_is_rejected(hint):
    with pytest.raises(ValueError, match="exact=True"):
        make_regressor(hint).fit(*make_contradicting_table())


@pytest.mark.parametrize(
    ("hint", "message"),
    [
        (hf.Monotonicity([0]), "which of the classes"),
        (hf.Monotonicity([0], exact=False), "which of the classes"),
        (hf.Monotonicity([0], output=2), "exact=False"),
        (hf.Approximation(0.1, output=2), "exact=False"),
        (hf.Invariance(SWAP, output=2), "exact=False"),
        (hf.Oddness(exact=False), "two classes only"),
        (hf.Monotonicity([0], output=7, exact=False), "names the class 7"),
    ],
    ids=str,
)
def test_undefined_multiclass_hint_is_rejected(hint, message):
    X, y = make_contradicting_table()
    with pytest.raises(ValueError, match=message):
        make_classifier(hint).fit(X, np.digitize(y, [1, 3]))


@pytest.mark.parametrize(
    ("hint", "message"),
    [
        (hf.Monotonicity(["city"]), "order on column 'city'"),
        (hf.Convexity(["city"]), "order on column 'city'"),
        (hf.Oddness(), "negates.*'city'"),
        (hf.Invariance(hf.Shift(["city"], (0, 1))), "shifts.*'city'"),
        (hf.Invariance(SWAP), "not of one kind"),
        (hf.Monotonicity(["wieght"]), "Did you mean 'weight'"),
        (hf.Monotonicity([2]), "indices are 0 to 1"),
    ],
    ids=str,
)
def test_hint_on_incompatible_column_is_rejected(hint, message):
    X = pd.DataFrame({"weight": [1, 2, 3], "city": list("aba")})
    with pytest.raises(ValueError, match=message):
        make_regressor(hint).fit(X, [1, 2, 3])
