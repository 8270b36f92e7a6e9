"""The audit finds small violations, reports only real ones, and accepts any model and table."""

import datetime
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import hintfast as hf

pytestmark = pytest.mark.filterwarnings("ignore:`Series.cat.get_categories`")

X = np.random.default_rng(0).uniform(-1, 1, (400, 3))
SWAP = hf.Symmetry(move={0: 1, 1: 0})
INCREASING = hf.Monotonicity(increasing=[0])


def audit_hint(model, table, hint, samples=500, **options):
    (finding,) = hf.audit(model, table, [hint], samples=samples, **options).values()
    return finding


class Evenness(hf.Hint):
    def sample(self, n, rng, X):
        rows = X[rng.integers(len(X), size=n)]
        return rows, -rows

    def error(self, g, g2):
        return hf.kernels.invariance(g, g2)


def compute_distance(g):
    return abs(g[0] - g[1])


def compute_decrease(g):
    return g[0] - g[1]


# A hint, functions of three columns that satisfy and violate it, and the violation as a function
# of the outputs on an example.
CASES = {
    "increasing": (INCREASING, lambda a, b, c: a * b**2, lambda a, b, c: a * b, compute_decrease),
    "decreasing": (
        hf.Monotonicity([], [1]),
        lambda a, b, c: -b,
        lambda a, b, c: b**2,
        compute_decrease,
    ),
    "ordered pairs": (
        hf.Monotonicity(pairs=(X, X + 1)),
        lambda a, b, c: a,
        lambda a, b, c: a**2,
        compute_decrease,
    ),
    "odd": (hf.Oddness(), lambda a, b, c: a * b * c, lambda a, b, c: a * b, lambda g: abs(sum(g))),
    "odd swap": (hf.Oddness(SWAP), lambda a, b, c: a - b, lambda a, b, c: a, lambda g: abs(sum(g))),
    "swap": (hf.Invariance(SWAP), lambda a, b, c: a * b, lambda a, b, c: a * c, compute_distance),
    "shift": (
        hf.Invariance(hf.Shift([0, 1], (0, 2))),
        lambda a, b, c: a - b,
        lambda a, b, c: a,
        compute_distance,
    ),
    "scale": (
        hf.Invariance(SWAP, hf.Scale([2], (1, 2))),
        lambda a, b, c: a + b,
        lambda a, b, c: c,
        compute_distance,
    ),
    "function": (
        hf.Invariance(lambda X, rng: -X),
        lambda a, b, c: a * b,
        lambda a, b, c: a,
        compute_distance,
    ),
    "equivalent pairs": (
        hf.Invariance(pairs=(X, -X)),
        lambda a, b, c: a * b,
        lambda a, b, c: a,
        compute_distance,
    ),
    "bounds": (
        hf.Approximation(0, 1),
        lambda a, b, c: np.sin(a) ** 2,
        lambda a, b, c: a,
        lambda g: max(-g[0], g[0] - 1),
    ),
    "row bounds": (
        hf.Approximation(X[:, 0], points="data"),
        lambda a, b, c: a,
        lambda a, b, c: a - 1,
        lambda g: 1,
    ),
    "convex": (
        hf.Convexity([0]),
        lambda a, b, c: a**2 * abs(b),
        lambda a, b, c: a**3,
        lambda g: g[1] - (g[0] + g[2]) / 2,
    ),
    "concave": (
        hf.Convexity([1], [0]),
        lambda a, b, c: b**2 - a**2,
        lambda a, b, c: a**2,
        lambda g: (g[0] + g[2]) / 2 - g[1],
    ),
    "binary": (
        hf.Binary(),
        lambda a, b, c: a > 0,
        lambda a, b, c: a**2,
        lambda g: min(g[0], 1 - g[0]),
    ),
    "examples": (hf.Examples(X, X[:, 0]), lambda a, b, c: a, lambda a, b, c: a + 2, lambda g: 2),
    "custom": (Evenness(), lambda a, b, c: a * b, lambda a, b, c: a, compute_distance),
}


@pytest.mark.parametrize("case", CASES)
def test_hint_holds_or_has_valid_counterexample(case):
    hint, satisfying, violating, measure_violation = CASES[case]
    satisfied = audit_hint(lambda X: satisfying(*X.T), X, hint)
    assert (satisfied.status, satisfied.violation_rate, satisfied.counterexample) == (
        "held",
        0,
        None,
    )
    assert satisfied.tolerance == pytest.approx(0.01 * satisfying(*X.T).std())
    finding = audit_hint(lambda X: violating(*X.T), X, hint)
    assert finding.status == "violated"
    assert 0 < finding.violation_rate <= 1
    assert finding.max_violation == pytest.approx(
        measure_violation(violating(*finding.counterexample.T))
    )
    assert finding.max_violation > finding.tolerance


REGIONS = {
    "cube": lambda X, center: (abs(X - center) < 0.1).all(axis=1),
    "perpendicular slab": lambda X, center: abs(X[:, 0] - center[0]) < 0.001,
    "parallel slab": lambda X, center: (abs(X[:, 2] - center[2]) < 0.002) & (X[:, 0] > 0),
}


@pytest.mark.parametrize("region", REGIONS)
@pytest.mark.parametrize("case", ["increasing", "odd", "swap", "bounds", "convex"])
def test_finds_a_small_jump_in_a_thousandth_of_the_domain(case, region):
    hint, satisfying, *_ = CASES[case]
    trends = {"increasing": lambda a, b, c: a + np.sin(3 * b), "bounds": lambda a, b, c: a > 5}
    satisfying = trends.get(case, satisfying)
    depth = 0.03 * (satisfying(*X.T).std() or 1)
    for seed in range(4):
        center = np.random.default_rng(seed).uniform(-0.9, 0.9, 3)

        def model(X, center=center):
            return satisfying(*X.T) - depth * REGIONS[region](X, center)

        finding = audit_hint(model, X, hint, 10_000, seed=seed)
        assert finding.status == "violated"
        assert finding.violation_rate < 0.01
        assert REGIONS[region](finding.counterexample, center).any()


@pytest.mark.parametrize("center", [-0.5, 0.3, 0.8])
def test_finds_a_narrow_drop_in_a_steep_function(center):
    def model(X):
        return np.exp(2 * X[:, 0]) - 0.06 * (abs(X[:, 0] - center) < 0.001)

    assert audit_hint(model, X, INCREASING, 10_000).max_violation == pytest.approx(0.06, rel=0.05)


def test_finds_one_wrong_leaf_of_a_tree():
    rows = np.random.default_rng(0).uniform(-1, 1, (30_000, 3))
    y = np.floor(4 * rows[:, 0]) + 2 * REGIONS["cube"](rows, 0.37)
    tree = DecisionTreeRegressor(random_state=0).fit(rows, y)
    finding = audit_hint(tree, X, hf.Monotonicity([0]), 10_000)
    assert finding.max_violation == compute_decrease(tree.predict(finding.counterexample)) >= 1
    assert (np.sign(np.diff(finding.counterexample, axis=0)) == [1, 0, 0]).all()


def test_rate_comes_from_sampling_and_the_search_finds_the_maximum():
    hint = hf.Approximation(high=1, points=hf.Box([0, 0, 0], [1, 1, 1]))
    finding = audit_hint(lambda X: X[:, 0] + X[:, 1] * X[:, 2], X, hint, 10_000, tolerance=0)
    assert finding.violation_rate == pytest.approx(1 / 4, abs=0.02)
    assert finding.max_violation == pytest.approx(1, abs=0.01)


POINTS = {
    "box": hf.Box([0.2, 0.2, 0.2], [0.6, 0.6, 0.6]),
    "array": np.random.default_rng(1).uniform(0.2, 0.6, (30, 3)),
    "callable": lambda n, rng: rng.uniform(0.2, 0.6, (n, 3)),
}


@pytest.mark.parametrize("points", POINTS)
@pytest.mark.parametrize("hint_type", [hf.Monotonicity, hf.Convexity])
def test_steps_stay_in_the_domain(hint_type, points):
    def model(X):
        return np.where(((X >= 0.2) & (X <= 0.6)).all(axis=1), X[:, 0] ** 2, np.sin(99 * X[:, 0]))

    assert audit_hint(model, X, hint_type([0], points=POINTS[points])).status == "held"
    assert (
        audit_hint(lambda X: -model(X), X, hint_type([0], points=POINTS[points])).status
        == "violated"
    )


def test_partial_box_samples_other_columns_from_data():
    tables = []
    hint = hf.Monotonicity([0], points=hf.Box({0: 5}, {0: 6}))
    audit_hint(lambda rows: tables.append(rows) or rows[:, 0], X, hint)
    probes = np.concatenate(tables[1:])
    assert 5 <= probes[:, 0].min() < probes[:, 0].max() <= 6
    assert set(map(tuple, probes[:, 1:])) <= set(map(tuple, X[:, 1:]))


@pytest.mark.parametrize("points", [None, "data"])
@pytest.mark.parametrize("hint_type", [hf.Monotonicity, hf.Convexity])
def test_finding_names_exactly_the_violated_columns(hint_type, points):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(0, 1, (200, 5)), columns=list("abcde"))
    frame.loc[::7, "a"] = np.nan
    hint = hint_type(["a", "b", "c"], ["d", "e"], points)

    def model(rows):  # on [0, 1], a positive coefficient is both increasing and convex
        return rows.fillna(0) ** 2 @ [1, -9, -0.5, -1, 1]

    report = hf.audit(model, frame, {"hint": hint}, samples=500)
    assert report["hint"].violated_columns == ("b", "c", "e")
    assert report.to_dict()["hint"]["violated_columns"] == ["b", "c", "e"]
    assert str(report).endswith("violated along columns 'b', 'c', 'e'")


def test_violated_columns_of_an_array_are_indices():
    hint = hf.Monotonicity([0, 1], [2])
    assert audit_hint(lambda X: X @ [-1, 1, 1], X, hint).violated_columns == (0, 2)
    assert audit_hint(lambda X: X @ [1, 1, -1], X, hint).violated_columns == ()


def test_every_listed_row_is_checked():
    rows = np.zeros((5000, 3))
    rows[1234] = -1
    finding = audit_hint(lambda X: X[:, 0], X, hf.Approximation(low=0, points=rows), samples=10)
    assert (finding.probes, finding.violation_rate) == (5000, 1 / 5000)


def test_probes_of_positive_column_are_positive():
    assert audit_hint(lambda X: np.log(X[:, 0]), abs(X), INCREASING).status == "held"


def test_each_output_has_its_own_tolerance():
    def model(X):
        return np.column_stack([1e6 * X[:, 0], -1e-6 * X[:, 0]])

    assert audit_hint(model, X, hf.Monotonicity([0], output=0)).status == "held"
    finding = audit_hint(model, X, INCREASING)
    assert finding.tolerance < finding.max_violation < 3e-6


def make_loans():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "debt": np.where(rng.random(300) < 0.1, np.nan, rng.uniform(0, 9, 300)).astype("f4"),
            "children": rng.choice([0, 1, 2, 5], 300),
            "years": pd.array([None, *rng.integers(1000, size=299)], "Int64"),
            "owner": rng.random(300) < 0.5,
            "town": [None, *(f"town {i}" for i in rng.integers(200, size=299))],
            "job": pd.Categorical(rng.choice(["cook", "smith"], 300), ["smith", "cook", "unused"]),
            "grade": pd.Categorical(
                rng.choice(["low", "mid", "high"], 300), ["low", "mid", "high"], True
            ),
            "opened": pd.date_range("2020-01-01", periods=300, tz="Europe/Oslo"),
        }
    )
    return frame, frame["debt"].fillna(4) - 2 * frame["grade"].cat.codes + frame["children"]


def test_pipeline_is_audited_on_valid_raw_frames():
    frame, y = make_loans()
    preprocessor = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["town", "job", "grade", "children"]),
        (SimpleImputer(), ["debt"]),
    )
    model = make_pipeline(preprocessor, LinearRegression()).fit(frame, y)
    hints = [hf.Monotonicity(["debt", "children"], ["grade"]), hf.Monotonicity("grade", name="up")]
    reordered = frame[frame.columns[::-1]]
    report = hf.audit(model, reordered, hints, y, samples=200)
    assert [(f.status, f.contradicted) for f in report.values()] == [
        ("held", False),
        ("violated", True),
    ]
    rows = report["up"].counterexample
    assert rows.dtypes.equals(reordered.dtypes)
    assert rows["grade"].tolist() == ["low", "high"]
    assert report["up"].max_violation == pytest.approx(
        compute_decrease(model.predict(rows[frame.columns]))
    )
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert data["up"]["counterexample"][1]["grade"] == "high"
    assert not report.ok
    assert str(report).splitlines()[2].split()[:2] == ["up", "violated"]


def test_polars_frames_keep_their_schema():
    frame = pl.DataFrame(
        {
            "debt": [1.5, None, 3.0, 0.25] * 5,
            "children": pl.Series([0, 3, None, 1] * 5, dtype=pl.UInt8),
            "owner": [True, None, False, True] * 5,
            "town": ["b", "a", None, "c"] * 5,
            "job": pl.Series(["cook", "smith"] * 10, dtype=pl.Categorical),
            "grade": pl.Series(["high", "low"] * 10, dtype=pl.Enum(["low", "high"])),
            "day": [datetime.date(2020, 1, day) for day in range(1, 21)],
        }
    )

    def model(probes):
        assert probes.schema == frame.schema
        assert set(probes["town"]) <= {"a", "b", "c", None}
        assert not probes["debt"].is_nan().any()
        return (probes["grade"] == "high") * (probes["town"] == "b").fill_null(False).cast(int)

    assert audit_hint(model, frame, hf.Monotonicity(["grade", "debt", "children"])).status == "held"
    rows = audit_hint(model, frame, hf.Monotonicity(decreasing="grade")).counterexample
    assert rows.select("grade", "town").rows() == [("high", "b"), ("low", "b")]


def test_categories_are_preserved_by_a_swap_and_in_explicit_points():
    games = pd.DataFrame({"home": ["a", "b"], "away": ["c", "a"]}, dtype="category")

    def model(games):
        assert games.notna().all(axis=None)
        return (games["home"] == "z") * 1.0 + (games == "c").any(axis=1)

    swap = hf.Symmetry({"home": "away", "away": "home"})
    assert audit_hint(model, games, hf.Invariance(swap)).status == "held"
    own_rows = pd.DataFrame({"away": ["a"], "home": ["z"]})
    rows = audit_hint(model, games, hf.Invariance(swap, points=own_rows)).counterexample
    assert rows.to_numpy().tolist() == [["z", "a"], ["a", "z"]]


def test_arrays_keep_their_type_unless_it_cannot_hold_the_probe():
    counts = np.random.default_rng(0).integers(1, 50, (40, 2), dtype=np.uint8)
    assert (
        audit_hint(lambda X: X[:, 1] / X[:, 0], counts, INCREASING).counterexample.dtype == np.uint8
    )
    scaled = hf.Invariance(hf.Scale([0, 1], (0.1, 9)))
    assert audit_hint(lambda X: X[:, 1] / X[:, 0], counts, scaled).status == "held"
    assert audit_hint(lambda X: X[:, 1], counts, hf.Oddness()).status == "held"
    mixed = [[0.5, "a"], [2.0, "b"]]
    rows = audit_hint(lambda X: -X[:, 0] * (X[:, 1] == "b"), mixed, INCREASING).counterexample
    assert rows[:, 1].tolist() == ["b", "b"]


@pytest.mark.parametrize("classifier_type", [LogisticRegression, LinearSVC])
def test_classifiers_are_evaluated_on_the_named_class(classifier_type):
    y = np.where(X[:, 0] > 0, "yes", "no")
    model = classifier_type(fit_intercept=False).fit(X, y)
    hints = [hf.Monotonicity([0], output=label, name=label) for label in ("yes", "no")]
    report = hf.audit(model, X, [*hints, hf.Oddness()], y, samples=500)
    assert [finding.status for finding in report.values()] == ["held", "violated", "held"]
    assert [finding.contradicted for finding in report.values()] == [False, True, False]
    assert np.diff(report["no"].counterexample[:, 0]) > 0
    assert audit_hint(model, X, hf.Monotonicity([], [0], output="no")).status == "held"
    with pytest.raises(ValueError, match="which of the classes"):
        hf.audit(model, X, [INCREASING])


def test_three_classes():
    y = np.digitize(X[:, 0], [-0.3, 0.3])
    model = LogisticRegression().fit(X, y)
    statuses = [audit_hint(model, X, hf.Monotonicity([0], output=k)).status for k in (1, 2)]
    assert statuses == ["violated", "held"]
    with pytest.raises(ValueError, match="two classes only"):
        hf.audit(model, X, [hf.Oddness()])


def test_networks_learners_and_committees():
    network = hf.Network([3, 1], output="sigmoid")
    network.parameters = [1, -1, 0, 0]
    learner = hf.Learner(network)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    for hint in hf.Examples(frame, X[:, 2] > 0), hf.Oddness(), hf.Monotonicity("a", "b"):
        learner.add(hint)
    report = hf.audit(learner, frame[["b", "c", "a"]], samples=300)
    assert report.ok
    assert list(report) == ["oddness", "monotonicity"]
    with pytest.raises(ValueError, match="two classes only"):
        hf.audit(hf.Network([3, 3], output="softmax"), X, [hf.Oddness()])
    assert audit_hint(network, X, hf.Monotonicity([1])).status == "violated"
    bits, labels = hf.parity(2)
    committee = hf.Committee(seed=0).fit(bits, labels)
    assert audit_hint(committee, bits, hf.Invariance(SWAP, points="data")).status == "held"
    assert audit_hint(committee, bits, INCREASING).max_violation == 2


def test_hard_constraint_is_probed():
    frame, y = make_loans()
    hints = [hf.Monotonicity("debt", "grade"), hf.Approximation(-9, 99, exact=False)]
    model = hf.HintRegressor(hints, random_state=0).fit(frame, y)
    report = hf.audit(model, frame, samples=300)
    assert [finding.status for finding in report.values()] == ["guaranteed", "held"]
    assert report["monotonicity"].tolerance == pytest.approx(1e-5 * y.std(), rel=0.5)
    assert (
        audit_hint(model, frame, hf.Monotonicity("debt", "grade", name="renamed")).status
        == "guaranteed"
    )
    assert audit_hint(model, frame, hf.Monotonicity("grade")).status == "violated"
    original_predict = model.predict
    model.predict = lambda rows: original_predict(rows) - 1.0 * (rows["debt"] > 8)
    assert hf.audit(model, frame, samples=300)["monotonicity"].status == "violated"


def test_seed_is_reproducible_and_x_is_not_modified():
    def negate_in_place(rows):
        rows *= -1
        return rows[:, 0]

    table = X.copy()
    first, repeated, other = (
        audit_hint(negate_in_place, table, INCREASING, seed=s).to_dict() for s in (1, 1, 2)
    )
    assert first == repeated != other
    assert (table == X).all()


BAD_ARGUMENTS = {
    "no hint to check": {"hints": None},
    "Expected a hint": {"hints": ["odd"]},
    "must be a fitted model": {"model": 3},
    "must have rows": {"X": X[:0]},
    "samples must be at least 1": {"samples": 0},
    "tolerance must be finite": {"tolerance": -1},
    "y has shape": {"y": [1, 2]},
    "NaN or infinity for the row": {"model": lambda X: np.where(X[:, 0] > 1, np.nan, 0)},
    "for each of 400 rows": {"model": lambda X: X[0]},
    "indices are 0 to 2": {"hints": [hf.Monotonicity([3])]},
    "no example to check": {"X": [[np.nan, 1]], "model": lambda X: X[:, 1]},
    "lie in": {"hints": [hf.Binary()]},
    "categories have none": {"X": [["a", 1]], "model": lambda X: X[:, 1]},
    "of another kind": {
        "X": [["a", 1]],
        "model": lambda X: X[:, 1],
        "hints": hf.Invariance(SWAP),
    },
}


@pytest.mark.parametrize("message", BAD_ARGUMENTS)
def test_bad_arguments(message):
    arguments = {"model": lambda X: X[:, 0], "X": X, "hints": [INCREASING]} | BAD_ARGUMENTS[message]
    with pytest.raises((ValueError, TypeError), match=message):
        hf.audit(**arguments)


def test_arrays_and_networks_need_only_numpy():
    code = """
import sys
sys.modules.update(dict.fromkeys(["sklearn", "narwhals", "scipy", "pandas", "joblib"]))
import hintfast as hf
assert "hintfast.diagnostics.audit" not in sys.modules
print(hf.audit(hf.Network([1, 1], seed=0), [[0.5], [1]], [hf.Approximation(high=-99)], [0, 1]).ok)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
