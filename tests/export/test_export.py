"""Exported C is compiled under strict flags, and compared with the model that it came from."""

import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hintfast as hf
from hintfast.estimators.members import configs
from hintfast.estimators.search import budget
from tests.c.building import CC, STRICT, run
from tests.c.exported import Exported

UNOPTIMIZED = "-O0"  # compiles faster, where optimization is not under test


def make_random_network(layers, *settings):
    network = hf.Network(layers, *settings, seed=0)
    network.parameters += np.random.default_rng(0).normal(0, 0.2, network.parameters.shape)
    return network


def assert_close(actual, expected, tolerance=1e-5):
    assert np.abs(actual - expected.reshape(actual.shape)).max() <= tolerance * expected.std()


def assert_jacobian_matches_finite_differences(exported, rows, columns):
    """Rows that lie within a step of a kink may differ."""
    jacobian = exported.jacobian(rows)
    for j in columns:
        step = np.eye(rows.shape[1])[j] * np.nanstd(rows[:, j]) * 1e-3
        differences = (exported.predict(rows + step) - exported.predict(rows - step)) / (
            2 * step[j]
        )
        assert np.abs(differences).max() > 0
        assert (
            np.mean(np.abs(jacobian[:, :, j] - differences) <= 5e-3 * np.abs(differences).max())
            > 0.95
        )


@pytest.mark.parametrize(
    "settings",
    [
        ([1, 1], "tanh", "linear", "float32"),
        ([5, 17, 9, 1], "tanh", "linear", "float32"),
        ([8, 16, 3], "relu", "sigmoid", "float32"),
        ([11, 7, 33, 2, 10], "silu", "softmax", "float32"),
        ([3, 20, 20, 2], "tanh", "linear", "float64"),
    ],
    ids=str,
)
def test_network_matches_python(tmp_path, settings):
    network = make_random_network(*settings)
    exported = Exported(network, tmp_path)
    X = np.random.default_rng(1).normal(0, 2, (300, network.layers[0]))
    tolerance = 1e-5 if network.dtype == np.float32 else 1e-13
    assert_close(exported.predict(X), network.predict(X), tolerance)
    if len(network.layers) > 2:
        assert_close(exported.jacobian(X), network.jacobian(X), 10 * tolerance)
    X[0, 0], X[1, -1] = np.nan, np.inf
    assert np.isnan(exported.predict(X[:2])).all()
    assert np.isnan(exported.jacobian(X[:2])).all()


def test_network_trained_on_a_frame_lists_its_input_names(tmp_path):
    network = hf.Network([2, 1])
    hf.Learner(network).add(hf.Examples(pd.DataFrame({"speed": [1], "load": [2]}), [0]))
    exported = Exported(network, tmp_path, UNOPTIMIZED)
    assert exported.names("input", 2) == ["speed", "load"]
    assert 'x[1] "load"' in exported.header.read_text()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tanh_is_odd_and_accurate_to_rounding(tmp_path, dtype):
    network = hf.Network([1, 1, 1], dtype=dtype)
    network.parameters = [1, 0, 1, 0]
    z = np.concatenate([np.geomspace(1e-30, 1e30, 500), np.linspace(0, 21, 3000)]).astype(dtype)
    exported, z = Exported(network, tmp_path), z.astype(float)[:, np.newaxis]
    values = exported.predict(z)
    np.testing.assert_allclose(values, np.tanh(z), rtol=4 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(exported.predict(-z), -values)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_constants_are_exact(tmp_path, dtype):
    network, limits = hf.Network([1, 5], dtype=dtype), np.finfo(dtype)
    network.parameters[:5] = [0.1, -1 / 3, limits.max, limits.smallest_subnormal, -0.0]
    exported = Exported(network, tmp_path, UNOPTIMIZED)
    np.testing.assert_array_equal(exported.predict([[1]])[0], network.parameters[:5])


def test_committee_matches_python(tmp_path):
    X, y = hf.parity(5)
    committee = hf.Committee(5, seed=0).fit(X, y)
    exported = Exported(committee, tmp_path)
    X = np.vstack([X, np.random.default_rng(0).normal(size=(500, 5))])
    np.testing.assert_array_equal(exported.predict(X)[:, 0], committee.predict(X))
    assert "jacobian" not in exported.header.read_text()
    assert np.isnan(exported.predict([[np.nan] * 5])).all()


def make_mixed_table(row_count, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.gamma(2, 50, row_count),
            "time": 1.7e9 + rng.normal(0, 1000, row_count),
            "tiny": np.where(rng.random(row_count) < 0.2, np.nan, rng.normal(0, 1e-6, row_count)),
            "colour": rng.choice(["red", "green", "blue", None], row_count),
            "grade": pd.Categorical(rng.choice(list("abc"), row_count), list("cab"), ordered=True),
        }
    )
    y = np.log(X["size"]) + np.sin(X["time"] / 1000) + X["tiny"].fillna(0) * 5e5
    return X, (y + (X["colour"] == "red") + X["grade"].cat.codes / 2).to_numpy()


def encode_rows(exported, X):
    """Replace each label by its code, as a C program would."""
    codes = {
        name: [exported.code(j, label) if isinstance(label, str) else np.nan for label in X[name]]
        for j, name in enumerate(X)
        if X[name].dtype.kind != "f"
    }
    return X.assign(**codes).to_numpy(float, copy=True)


@pytest.fixture(scope="module")
def regression(tmp_path_factory):
    X, y = make_mixed_table(300, 0)
    hints = [
        hf.Monotonicity(increasing=["size", "grade"], output="price"),
        hf.Approximation(low=3000, high=7500, output="price"),
    ]
    targets = pd.DataFrame({"price": 1000 * y, "waste": np.cos(y) / 1000})
    model = hf.HintRegressor(hints, random_state=0).fit(X, targets)
    return model, Exported(model, tmp_path_factory.mktemp("regression"))


def test_regressor_agrees_on_missing_values_and_categories(regression):
    model, exported = regression
    X, _ = make_mixed_table(400, 1)
    X.loc[:20, "colour"], X.loc[15:30, "size"] = "unseen", np.nan
    for actual, expected in zip(
        exported.predict(encode_rows(exported, X)).T, model.predict(X).T, strict=True
    ):
        assert_close(actual, expected)
    assert exported.names("output", 2) == ["price", "waste"]
    assert [exported.code(4, label) for label in "cab"] == [0, 1, 2]


def test_number_that_is_no_code_is_unknown_or_invalid(regression):
    _, exported = regression
    rows = np.tile([100, 1.7e9, 0, 0, 0], (5, 1))
    rows[:, 3] = [-1, 3, 0.5, 1e300, np.nan]
    *unknown, missing = exported.predict(rows)[:, 0]
    assert len(set(unknown)) == 1
    assert missing != unknown[0]
    rows[:, 4] = [-1, 2.5, 1e300, 0.5, np.nan]  # ordered, with ranks 0 to 2
    assert np.isnan(exported.predict(rows)[:, 0]).tolist() == [True, True, True, False, False]
    assert np.isnan([exported.code(0, "red"), exported.code(9, "red")]).all()
    assert exported.code(3, "r") == exported.code(4, "d") == -1


def test_monotonicity_and_bounds_hold_far_from_the_data(regression):
    _, exported = regression
    sizes = np.geomspace(1e-3, 1e300, 40)
    sizes = np.sort(np.concatenate([-sizes, sizes, np.linspace(0, 400, 100)]))
    for row in encode_rows(exported, make_mixed_table(20, 2)[0]):
        rows = np.tile(row, (len(sizes), 1))
        rows[:, 0] = sizes
        price = exported.predict(rows)[:, 0]
        assert np.diff(price).min() >= -1e-5 * 1000
        assert 3000 <= price.min() < price.max() <= 7500
        assert exported.jacobian(rows)[:, 0, 0].min() >= 0


def test_regressor_jacobian_matches_finite_differences(regression):
    _, exported = regression
    rows = encode_rows(exported, make_mixed_table(200, 3)[0])
    rows[::2, 3] = -1
    assert_jacobian_matches_finite_differences(exported, rows, [0, 1, 2])
    assert not exported.jacobian(rows)[:, :, 3:].any()


@pytest.mark.parametrize(
    ("config", "increasing", "activation"),
    [(configs.DEEP, [], "silu"), (configs.DEEP_WITH_RAMPS, ["size"], "sorted")],
)
def test_loaded_deep_regressor_matches_python(
    tmp_path, monkeypatch, config, increasing, activation
):
    monkeypatch.setattr(budget, "select_configs", lambda *_: (config,))
    hints = [hf.Monotonicity(increasing)] if increasing else []
    model = hf.HintRegressor(hints, effort=0.3, random_state=0).fit(*make_mixed_table(300, 0))
    assert model.predictor_.networks[0].network.activation == activation
    hf.save(model, tmp_path / "model.npz")
    exported, (X, _) = Exported(hf.load(tmp_path / "model.npz"), tmp_path), make_mixed_table(200, 3)
    rows = encode_rows(exported, X)
    assert_close(exported.predict(rows), model.predict(X))
    assert_jacobian_matches_finite_differences(exported, rows, [0, 1, 2])
    assert not increasing or exported.jacobian(rows * [1000, 1, 1, 1, 1])[:, 0, 0].min() >= 0


def test_jacobian_where_two_ramps_meet_is_one_sided(tmp_path):
    X = np.repeat(np.arange(10) * 0.7 + 1.7e3, 10)[:, np.newaxis]
    model = hf.HintRegressor(random_state=0).fit(X, np.sin(X[:, 0] / 2))
    exported = Exported(model, tmp_path, UNOPTIMIZED)
    assert_close(exported.jacobian(X), exported.jacobian(X + 1e-5), 1e-3)


@pytest.mark.parametrize("class_count", [2, 3])
def test_classifier_matches_python(tmp_path, class_count):
    X, y = make_mixed_table(300, 0)
    labels = np.array(["low", "middle", "top"])[pd.qcut(y, class_count, labels=False)]
    model = hf.HintClassifier(random_state=0).fit(X, labels)
    exported = Exported(model, tmp_path, UNOPTIMIZED)
    X, _ = make_mixed_table(100, 1)
    X.loc[:30, "colour"] = "unseen"
    rows = encode_rows(exported, X)
    np.testing.assert_allclose(exported.predict(rows), model.predict_proba(X), atol=5e-6)
    assert exported.names("output", class_count) == list(model.classes_)
    assert_jacobian_matches_finite_differences(exported, rows, [0, 1])


@pytest.mark.parametrize("class_count", [2, 3])
def test_committee_classifier_matches_python(tmp_path, class_count):
    X, y = make_mixed_table(300, 0)
    labels = np.array(["low", "middle", "top"])[pd.qcut(y, class_count, labels=False)]
    model = hf.CommitteeClassifier(random_state=0).fit(X, labels)
    exported = Exported(model, tmp_path, UNOPTIMIZED)
    X, _ = make_mixed_table(300, 1)
    X.loc[:100, "colour"] = "unseen"
    class_indices = exported.predict(encode_rows(exported, X))[:, 0].astype(int)
    assert len(set(class_indices)) == class_count
    np.testing.assert_array_equal(model.classes_[class_indices], model.predict(X))


def test_symmetries_hold(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (200, 4))
    y = X[:, 0] * (X[:, 1:] ** 2).sum(axis=1)
    hints = [hf.Oddness(hf.Symmetry(negate=[0])), hf.Invariance(hf.Symmetry({1: 2, 2: 3, 3: 1}))]
    model = hf.HintRegressor(hints, random_state=0).fit(X, y)
    exported, X = Exported(model, tmp_path), rng.normal(0, 2, (200, 4))
    values = exported.predict(X)
    assert_close(values, model.predict(X))
    assert_close(exported.predict(X * [-1, 1, 1, 1]), -values, 1e-12)
    assert_close(exported.predict(X[:, [0, 2, 3, 1]]), values, 1e-12)
    assert_jacobian_matches_finite_differences(exported, X, range(4))


def test_names_and_labels_are_escaped(tmp_path):
    texts = ['*/ #error "x" /*', "a\nb\r", "ends in \\", "??/", "%s $name", "é\u202e1", "x" * 5000]
    rng = np.random.default_rng(0)
    X = pd.DataFrame({text: rng.choice(texts, 70) for text in texts})
    model = hf.HintClassifier(random_state=0).fit(X, X[texts[0]])
    exported = Exported(model, tmp_path, UNOPTIMIZED)
    assert exported.names("input", len(texts)) == texts
    assert exported.names("output", len(texts)) == sorted(texts)
    assert [exported.code(0, text) for text in sorted(texts)] == list(range(len(texts)))


def test_label_with_a_nul_does_not_match_its_prefix(tmp_path):
    labels = ["a\0b", "a", "c"]
    X = pl.DataFrame({"kind": labels * 2}, {"kind": pl.Enum(labels)})
    exported = Exported(hf.HintRegressor(effort=0.1).fit(X, range(6)), tmp_path, UNOPTIMIZED)
    assert [exported.code(0, label) for label in "ac"] == [1, 2]


def test_unsupported_models_raise(tmp_path):
    network_with_nan = hf.Network([1, 1])
    network_with_nan.parameters[0] = np.nan
    even_committee = hf.Committee()
    even_committee.weights = np.ones((2, 3))
    for model, error, message in [
        (print, TypeError, "must be a hintfast"),
        (hf.Committee(), ValueError, "fit"),
        (even_committee, ValueError, "odd"),
        (hf.HintRegressor(), ValueError, "not fitted"),
        (hf.Network([2048, 2048, 1]), ValueError, "limits of export_c"),
        (hf.Network([1, 100_000, 1]), ValueError, "limits of export_c"),
        (network_with_nan, ValueError, "NaN"),
    ]:
        with pytest.raises(error, match=message):
            hf.export_c(model, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("attribute", ["_output", "_activation"])
def test_unknown_link_or_activation_raises(tmp_path, attribute):
    network = hf.Network([1, 2, 1])
    setattr(network, attribute, "cubic")
    with pytest.raises(ValueError, match=r"export_c supports .* got 'cubic'"):
        hf.export_c(network, tmp_path)


def test_two_models_link_together_and_fast_math_is_an_error(tmp_path):
    sources = [hf.export_c(hf.Network([2, 3, 1]), tmp_path / "new", name)[0] for name in "ab"]
    command = [*CC.split(), "-shared", "-fPIC", *sources, "-o", tmp_path / "both.so"]
    run(*command)
    process = subprocess.run([*command, "-ffast-math"], capture_output=True, text=True, check=False)
    assert "without -ffast-math" in process.stderr


@pytest.mark.toolchain
def test_compiles_with_clang_and_cpp_and_stays_within_its_stack_bound(tmp_path, regression):
    model, exported = regression
    rows = encode_rows(exported, make_mixed_table(50, 1)[0])
    clang_exported = Exported(model, tmp_path, compiler="clang")
    assert_close(clang_exported.predict(rows), exported.predict(rows))
    run("g++", *STRICT, "-fsyntax-only", "-xc++", clang_exported.header)
    run("gcc", "-O2", "-c", "-fstack-usage", "model.c", cwd=tmp_path)
    frame_sizes = [
        int(line.split("\t")[1]) for line in (tmp_path / "model.su").read_text().splitlines()
    ]
    assert sum(frame_sizes) < int(clang_exported.header.read_text().split("under ")[1].split()[0])
    undefined_symbols = run(
        "nm", "--undefined-only", "--just-symbols", tmp_path / "model.o"
    ).split()
    assert set(undefined_symbols) <= {
        "exp",
        "expf",
        "sqrt",
        "sqrtf",
        "memcpy",
        "memset",
        "__stack_chk_fail",
    }


@pytest.mark.toolchain
def test_gcc_vectorizes_the_matrix_product_at_o2(tmp_path, regression):
    for model in hf.Network([8, 64, 64, 1]), regression[0]:
        lines = hf.export_c(model, tmp_path)[0].read_text().splitlines()
        (line_number,) = (n for n, line in enumerate(lines, 1) if "out[j] += " in line)
        report = run("gcc", "-O2", "-c", "-fopt-info-vec=/dev/stdout", "model.c", cwd=tmp_path)
        assert f"model.c:{line_number}:" in report
