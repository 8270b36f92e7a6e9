"""Large category columns are learned, identifiers are not stored, and unknown ones are average."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import hintfast as hf


def make_regressor(*hints, effort=0.3):
    return hf.HintRegressor(list(hints), effort=effort, random_state=0)


def make_sales(rng, shop_count, row_count):
    """Return a table, each row's shop effect, and each row's price."""
    shops, price = rng.integers(shop_count, size=row_count), rng.normal(size=row_count)
    X = pd.DataFrame({"shop": np.char.add("shop ", shops.astype(str)), "price": price})
    return X, rng.normal(size=shop_count)[shops], price


def compute_mse(model, X, expected):
    return np.mean((model.predict(X) - expected) ** 2)


@pytest.mark.parametrize("shop_count", [100, 700, 5000])
def test_every_shop_is_learned(rng, shop_count):
    X, effects, price = make_sales(rng, shop_count, 16 * shop_count)
    truth, end = effects - price, 15 * shop_count
    model = make_regressor(hf.Monotonicity(decreasing=["price"]))
    model.fit(X[:end], truth[:end] + rng.normal(0, 0.3, end))
    assert compute_mse(model, X[end:], truth[end:]) < 0.03  # the noise alone leaves 0.006
    assert hf.audit(model, X, samples=500)["monotonicity"].status == "guaranteed"


def test_shop_that_only_changes_a_slope_is_learned(rng):
    X, slopes, price = make_sales(rng, 400, 17_000)
    truth = slopes * price
    model = make_regressor().fit(X[:16_000], truth[:16_000] + rng.normal(0, 0.3, 16_000))
    assert compute_mse(model, X[16_000:], truth[16_000:]) < 0.15 * truth.var()


def test_shop_effect_is_separated_from_a_correlated_column(rng):
    X, effects, price = make_sales(rng, 500, 11_000)
    X["price"] = price + 2 * effects  # across the shops, sales rise with the price
    truth = 3 * effects - X["price"]
    model = make_regressor().fit(X[:10_000], truth[:10_000] + rng.normal(0, 0.3, 10_000))
    assert compute_mse(model, X[10_000:], truth[10_000:]) < 0.04


def test_classifiers_learn_many_categories(rng):
    X, effects, price = make_sales(rng, 600, 20_000)
    logits = 2 * effects + price
    y = logits + rng.logistic(size=len(X)) > 0
    model = hf.HintClassifier(effort=0.3, random_state=0).fit(X[:18_000], y[:18_000])
    best_loss = log_loss(y[18_000:], 1 / (1 + np.exp(-logits[18_000:])))
    assert log_loss(y[18_000:], model.predict_proba(X[18_000:])) < 1.08 * best_loss
    committee = hf.CommitteeClassifier(random_state=0).fit(X[:18_000], y[:18_000])
    assert committee.score(X[18_000:], y[18_000:]) > np.mean((logits > 0) == y) - 0.04


def test_hundred_thousand_categories_take_memory_in_proportion(rng):
    X, effects, price = make_sales(rng, 100_000, 500_000)
    X["shop"] = X["shop"].astype("category")
    tracemalloc.start()
    model = make_regressor(effort=0.05).fit(X[:490_000], (effects + price)[:490_000])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert compute_mse(model, X[490_000:], (effects + price)[490_000:]) < 0.1
    assert peak_bytes < 1000 * len(X)


@pytest.mark.parametrize("dtype", ["str", "category", "ordered"])
@pytest.mark.parametrize(("person_count", "row_count"), [(50, 1), (80, 3), (600, 2)])
def test_identifiers_are_not_stored(rng, dtype, person_count, row_count):
    people = np.arange(person_count).repeat(row_count)
    names = pd.Series([f"user{i}@example.org" for i in people])
    X = pd.DataFrame({"age": rng.integers(20, 80, person_count)[people]})
    X["address"] = (
        pd.Categorical(names, ordered=True) if dtype == "ordered" else names.astype(dtype)
    )
    y = (X["age"] / 20) ** 2 + rng.normal(size=len(X))
    for model, targets in (make_regressor(), y), (hf.CommitteeClassifier(random_state=0), y > 7):
        predictions = model.fit(X, targets).predict(X)
        assert b"example.org" not in pickle.dumps(model)
        shuffled = X.assign(address=X["address"].sample(frac=1, random_state=0).array)
        np.testing.assert_array_equal(model.predict(shuffled), predictions)


def test_identifiers_of_copied_rows_are_not_stored(rng):
    X = pd.DataFrame({"address": [f"user{i}@example.org" for i in range(20)], "x": rng.random(20)})
    X = pd.concat([X] * 3)
    assert b"example.org" not in pickle.dumps(make_regressor().fit(X, X["x"] ** 2))


def test_identifier_of_grouped_subjects_is_not_stored(rng):
    subjects = np.arange(100).repeat(6)
    X = pd.DataFrame({"address": [f"user{i}@example.org" for i in subjects], "x": rng.random(600)})
    y = X["x"] + rng.normal(size=100)[subjects]
    assert b"example.org" in pickle.dumps(make_regressor().fit(X, y))
    assert b"example.org" not in pickle.dumps(make_regressor().fit(X, y, groups=subjects))


def test_unknown_category_gets_the_weighted_mean_prediction(rng):
    X = pd.DataFrame(
        {"plan": rng.choice(["a", "b", "c"], 1500, p=[0.7, 0.2, 0.1]), "x": rng.random(1500)}
    )
    X.loc[:99, "plan"] = None
    y = X["plan"].map({"a": 0, "b": 1, "c": 20}).fillna(-50) * (1 + X["x"])
    model, rows = make_regressor().fit(X, y), X[-5:]
    shares = X["plan"].value_counts(normalize=True)
    expected = sum(share * model.predict(rows.assign(plan=plan)) for plan, share in shares.items())
    np.testing.assert_allclose(model.predict(rows.assign(plan="new")), expected, atol=1e-3)
    np.testing.assert_allclose(model.predict(X[:5]), y[:5], atol=5)


@pytest.mark.parametrize("shop_count", [150, 600])
def test_unknown_shop_gets_the_average_effect(rng, shop_count):
    X, effects, price = make_sales(rng, shop_count, 20 * shop_count)
    y = np.exp(effects) + price
    model = make_regressor().fit(X, y + rng.normal(0, 0.2, len(X)))
    residuals = model.predict(X[:200].assign(shop="new")) - price[:200]
    np.testing.assert_allclose(residuals.mean(), np.exp(effects).mean(), atol=0.2)


@pytest.mark.parametrize("team_count", [6, 60, 400])
def test_symmetry_holds_for_unknown_categories(rng, team_count):
    teams, skill = rng.integers(team_count, size=(2, 15 * team_count)), rng.normal(size=team_count)
    X = pd.DataFrame({"home": teams[0].astype(str), "away": teams[1].astype(str)}, dtype="category")
    y = skill[teams[0]] - skill[teams[1]]
    model = make_regressor(hf.Oddness(hf.Symmetry({"home": "away", "away": "home"}))).fit(X, y)
    assert model.score(X, y) > 0.9
    rows = pd.DataFrame({"home": ["new", "1", "new"], "away": ["2", "new", "other"]})
    swapped = rows.rename(columns={"home": "away", "away": "home"})
    np.testing.assert_allclose(model.predict(rows), -model.predict(swapped), atol=1e-5)
