"""Models survive `save` and `load` unchanged, and invalid files raise a clear error."""

import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import hintfast as hf
from hintfast.data.columns import ColumnSpec
from hintfast.data.records import FORMAT_VERSION
from hintfast.estimators.records import ESTIMATOR_FORMATS

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
# By the fixture's path without its suffix, such as "version_1/network".
EXPECTED = {
    f"{path.parent.name}/{name}": expected
    for path in sorted(FIXTURE_DIRECTORY.glob("version_*/expected.json"))
    for name, expected in json.loads(path.read_text()).items()
}
X = np.random.default_rng(0).normal(size=(60, 3))
FUZZ_SETTINGS = settings(max_examples=400, derandomize=True, database=None, deadline=None)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "model.npz"


def save_and_load(model, path):
    hf.save(model, path)
    return hf.load(path)


def get_fixture_path(name):
    return FIXTURE_DIRECTORY / f"{name}.npz"


def read_archive(path):
    with zipfile.ZipFile(path) as archive:
        entries = {entry: archive.read(entry) for entry in archive.namelist()}
    return json.loads(entries.pop("model.json")), entries


def write_archive(path, document, entries, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in ({"model.json": json.dumps(document)} | entries).items():
            archive.writestr(name, content)


def predict_fixture_rows(model, name):
    rows = EXPECTED[name]["rows"]
    table = pd.DataFrame(rows) if isinstance(rows, dict) else rows
    return getattr(model, "predict_proba", model.predict)(table)


@pytest.mark.parametrize("name", EXPECTED)
def test_fixture_predicts_as_recorded(name, path):
    model, expected = hf.load(get_fixture_path(name)), np.array(EXPECTED[name]["predictions"])
    predictions = predict_fixture_rows(model, name)
    assert predictions.tolist() == (
        pytest.approx(expected, abs=1e-4) if expected.dtype == float else expected.tolist()
    )
    assert (predict_fixture_rows(save_and_load(model, path), name) == predictions).all()
    assert list(getattr(model, "guaranteed_", [])) == EXPECTED[name]["guaranteed"]


@pytest.mark.parametrize(
    "name", ["version_1_missing_category/regressor", "version_2/partial_fit", "version_2/embedding"]
)
def test_fixture_continues_training(name):
    model = hf.load(get_fixture_path(name))
    rows = pd.DataFrame(EXPECTED[name]["rows"])
    before = model.predict(rows)
    assert np.mean(model.partial_fit(rows, before + 0.5).predict(rows) - before) > 0


def test_fixtures_cover_embeddings_and_the_state_of_partial_fit():
    predictor = hf.load(get_fixture_path("version_2/embedding")).predictor_
    assert predictor.networks[0].network.options.encoding.embedding_offsets.max() >= 0
    updated = hf.load(get_fixture_path("version_2/partial_fit")).predictor_
    assert updated.training_state.keys() > predictor.training_state.keys()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_network_is_bitwise_identical_and_trainable(dtype, path):
    network = hf.Network([3, 5, 2], "silu", "softmax", dtype, seed=0)
    loaded = save_and_load(network, str(path))
    assert repr(loaded) == repr(network)
    assert (loaded.predict(X) == network.predict(X)).all()
    learner = hf.Learner(loaded)
    learner.add(hf.Examples(X, X[:, 0] > 0, loss="log"))
    learner.run(5)
    assert (loaded.parameters != network.parameters).any()
    with np.load(path, allow_pickle=False) as archive:
        assert (archive["0.npy"] == network.parameters).all()


@pytest.mark.parametrize(
    "names",
    [
        ["a", "b", "0.npy"],
        [2023, 2024, 7],
        [("a", 1), ("a", 2), ("b", 1)],
        pd.date_range("2020", periods=3),
        pd.interval_range(0, 3),
    ],
    ids=["text", "integers", "tuples", "timestamps", "intervals"],
)
def test_network_keeps_its_input_names(names, path):
    frame, network = pd.DataFrame(X, columns=names), hf.Network([3, 4, 1], seed=0)
    hf.Learner(network).add(hf.Examples(frame, X[:, 0]))
    loaded = save_and_load(network, path)
    np.testing.assert_array_equal(loaded.predict(frame.iloc[:, ::-1]), network.predict(X))


@pytest.mark.parametrize(
    "names", [[2023, 2024, 7], pd.date_range("2020", periods=3)], ids=["integers", "timestamps"]
)
def test_estimator_and_its_hints_match_columns_by_name(names, path):
    frame = pd.DataFrame(X, columns=names)
    hint = hf.Monotonicity([frame.columns[1]], output=hf.ClassIndex(1))
    model = hf.HintClassifier([hint], effort=0.02, random_state=0).fit(frame, X[:, 1] > 0)
    for loaded in copy_through_file_and_pickle(model, path):
        probabilities = loaded.predict_proba(frame.iloc[:, ::-1])
        np.testing.assert_array_equal(probabilities, model.predict_proba(frame))
        assert loaded.hints[0].output == hf.ClassIndex(1)
        assert hf.audit(loaded, frame, samples=50)["monotonicity"].status == "guaranteed"
        loaded.partial_fit(frame, X[:, 1] > 0)


def test_committee_with_a_callable_rule_needs_it_again_to_train(path):
    bits, y = hf.parity(2)
    frame = pd.DataFrame(bits, columns=["a", "b"])
    committee = hf.Committee(rule=lambda d: 1 / (1 + d), seed=0).fit(frame, y)
    loaded = save_and_load(committee, path)
    assert (loaded.columns, loaded.epochs, loaded.converged) == (("a", "b"), committee.epochs, True)
    assert (loaded.weights == committee.weights).all()
    with pytest.raises(ValueError, match="rule that was not saved"):
        loaded.fit(frame, y)


def test_estimator_keeps_its_hints_settings_and_history(path):
    hints = [
        hf.Monotonicity([0], weight=2),
        hf.Invariance(hf.Symmetry({1: 2, 2: 1}), name="swap", exact=True),
        hf.Approximation(low=-50),
        hf.Oddness(hf.Symmetry(negate=[0]), exact=False, output=0),
        hf.Invariance(hf.Shift([1], (0, 1)), hf.Scale([2], (1, 2)), points="data"),
        hf.Convexity([1], [2], points=hf.Box([0, 0, 0], [1, 1, 1])),
        hf.Monotonicity([], [1], points=hf.Box({1: 0}, {1: 1, 2: 0.5})),
    ]
    schedule = hf.MaximumWeightedError(None)
    model = hf.HintRegressor(hints, schedule=schedule, random_state=3).fit(X, X[:, 0])
    loaded = save_and_load(model, path)
    assert (loaded.predict(X) == model.predict(X)).all()
    assert (loaded.hints_, loaded.guaranteed_) == (model.hints_, model.guaranteed_)
    assert repr(clone(loaded)) == repr(model)
    assert loaded.history_.visits == model.history_.visits
    assert vars(loaded).keys() >= {name for name in vars(model) if not name.startswith("_")}
    assert (pickle.loads(pickle.dumps(loaded)).predict(X) == model.predict(X)).all()


@pytest.mark.parametrize("estimator_format", ESTIMATOR_FORMATS.values(), ids=ESTIMATOR_FORMATS)
def test_format_has_a_key_for_every_constructor_parameter(estimator_format):
    parameters = getattr(hf, estimator_format.class_name)().get_params()
    assert parameters.keys() == {"hints", *estimator_format.setting_keys}


def test_unknown_setting_raises_and_an_absent_one_gets_its_default(path):
    document, entries = read_archive(get_fixture_path("version_1/committee_classifier"))
    del document["model"]["settings"]["members"]
    write_archive(path, document, entries)
    assert hf.load(path).members == hf.CommitteeClassifier().members
    document["model"]["settings"]["dropout"] = 0.5
    write_archive(path, document, entries)
    with pytest.raises(ValueError, match=r"has the setting 'dropout'.*Upgrade"):
        hf.load(path)


def test_code_and_rows_are_not_saved(path):
    private_rows = X + 1234.5
    hints = [
        hf.Monotonicity([0]),
        hf.Monotonicity(pairs=(private_rows, private_rows + 1)),
        hf.Approximation(X[:, 0] - 9, points="data"),
        hf.Invariance(lambda rows, rng: rows),
    ]
    model = hf.HintRegressor(hints, random_state=0).fit(X, X[:, 0])
    loaded = save_and_load(model, path)
    content = path.read_bytes()
    assert not any(row.tobytes() in content for row in (*X, *private_rows, *X.astype("f4")))
    assert not any(repr(cell).encode() in content for cell in private_rows.ravel().tolist())
    assert (loaded.predict(X) == model.predict(X)).all()
    assert list(loaded.hints_) == list(model.hints_)
    with pytest.raises(ValueError, match="'monotonicity_2' holds code or rows"):
        hf.audit(loaded, X)
    assert hf.audit(loaded, X, hints, samples=50)["monotonicity"].status == "guaranteed"


@pytest.mark.parametrize(
    "labels",
    [np.array([False, True]), np.array(["nö", "yes"]), np.array(["a", "b"], object)],
    ids=str,
)
def test_class_labels_keep_their_type(labels, path):
    model = hf.CommitteeClassifier(epochs=2, random_state=0).fit(X, labels[1 * (X[:, 0] > 0)])
    for loaded in copy_through_file_and_pickle(model, path):
        np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)


def copy_through_file_and_pickle(model, path):
    return save_and_load(model, path), pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    "labels",
    [
        ("", "é", "a\0", "\ud800", "𐐀", *map(str, range(300))),
        (*range(300), -(2**63)),
        (*range(300), 2**63),
        (*np.linspace(0, 1, 300).tolist(),),
        (*range(2, 300), "a", 0.5, True),
        (),
    ],
    ids=["text", "int64", "large integer", "float", "mixed", "empty"],
)
def test_column_spec_is_unchanged(labels, path):
    model = hf.load(get_fixture_path("version_1_missing_category/regressor"))
    weights = tuple(np.linspace(0, 1, len(labels)).tolist())
    column = ColumnSpec(("shop", 1), labels, True, "category", weights)
    model.predictor_ = replace(model.predictor_, columns=(column,))
    for loaded in copy_through_file_and_pickle(model, path):
        assert repr(loaded.predictor_.columns) == repr((column,))


def test_million_labels_stay_outside_the_json_document(tmp_path):
    model = hf.load(get_fixture_path("version_1_missing_category/regressor"))
    labels = tuple(map("customer account {}".format, range(1_000_000)))
    model.predictor_ = replace(model.predictor_, columns=(ColumnSpec("account", labels),))
    path = tmp_path / "model.npz"
    assert save_and_load(model, path).predictor_.columns[0].categories == labels
    with zipfile.ZipFile(path) as archive:
        assert archive.getinfo("model.json").file_size < 10_000


def test_training_state_is_bitwise_identical(path):
    state = {
        "summary.count": np.array(7),
        "array": np.array([[[np.inf, -0.0, 0.1]]]).T,
        "empty": np.empty((0, 3)),
    }
    model = hf.load(get_fixture_path("version_1_missing_category/regressor"))
    assert model.predictor_.training_state is None
    model.predictor_ = replace(model.predictor_, training_state=state)
    for loaded in copy_through_file_and_pickle(model, path):
        assert loaded.predictor_.training_state.keys() == state.keys()
        for key, array in loaded.predictor_.training_state.items():
            np.testing.assert_array_equal(array, state[key], strict=True)


def test_version_1_model_does_not_read_an_unknown_category_as_missing():
    predictor = hf.load(get_fixture_path("version_1_missing_category/regressor")).predictor_
    post, van, unknown, missing = predictor.predict(np.array([[0], [1], [-1], [np.nan]]))
    assert unknown == pytest.approx((post + van) / 2, abs=1e-4)
    assert missing > van + 1
    encoding = predictor.networks[0].network.options.encoding
    assert -1 not in encoding.origin


def test_failed_save_leaves_only_the_old_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "model"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    failures = [
        (hf.Network([1, 1]), OSError),
        (hf.Committee(), ValueError),
        (hf.HintRegressor(), NotFittedError),
        (hf.Learner(hf.Network([1, 1])), TypeError),
    ]
    for model, error in failures:
        with pytest.raises(error):
            hf.save(model, path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_save_keeps_links_and_permissions_and_is_deterministic(tmp_path):
    target, link, other = (tmp_path / name for name in ("target", "link", "other"))
    target.touch(0o600)
    link.symlink_to(target)
    for path in link, other:
        hf.save(hf.Network([1, 1], seed=0), path)
    assert link.is_symlink()
    assert (target.stat().st_mode & 0o777, target.read_bytes()) == (0o600, other.read_bytes())
    with pytest.raises(ValueError, match="not a regular file"):
        hf.save(hf.Network([1, 1]), tmp_path)
    with pytest.raises(FileNotFoundError, match="directory does not exist"):
        hf.save(hf.Network([1, 1]), tmp_path / "missing" / "model")


def test_foreign_and_newer_files_raise(path):
    document, entries = read_archive(get_fixture_path("version_1/network"))
    for write_file in (
        lambda: path.write_bytes(pickle.dumps([1])),
        lambda: np.savez(path, weights=X),
        lambda: write_archive(path, {"format": "other"}, {}),
    ):
        write_file()
        with pytest.raises(ValueError, match="not a hintfast model"):
            hf.load(path)
    write_archive(path, document | {"version": FORMAT_VERSION + 1, "kind": "unknown"}, entries)
    with pytest.raises(ValueError, match=rf"version {FORMAT_VERSION + 1}, which is newer.*Upgrade"):
        hf.load(path)


def test_embedded_pickle_is_never_run(path, tmp_path):
    class MarkerFileCreator:
        def __reduce__(self):
            return Path.touch, (tmp_path / "marker",)

    np.save(content := io.BytesIO(), np.array([MarkerFileCreator()]))
    document, _ = read_archive(get_fixture_path("version_1/network"))
    write_archive(path, document, {"0.npy": content.getvalue()})
    with pytest.raises(ValueError, match="wrong type"):
        hf.load(path)
    assert not (tmp_path / "marker").exists()


def test_every_truncation_raises(path):
    content = get_fixture_path("version_1/network").read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="is truncated or damaged"):
            hf.load(path)


@FUZZ_SETTINGS
@given(
    st.sampled_from([name for name in EXPECTED if "network" in name or "committee" in name]),
    st.data(),
)
def test_changed_bytes_raise_or_change_nothing(path, name, data):
    content = bytearray(get_fixture_path(name).read_bytes())
    indices = st.integers(-300, len(content) - 1)  # samples the central directory twice as often
    for index in data.draw(st.lists(indices, min_size=1, max_size=3)):
        content[index] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        model = hf.load(path)
    except ValueError:
        return
    expected = predict_fixture_rows(hf.load(get_fixture_path(name)), name)
    assert (predict_fixture_rows(model, name) == expected).all()


def iterate_json_fields(node):
    """Yield each container in a JSON value with each of its keys or indices."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from iterate_json_fields(child)


@FUZZ_SETTINGS
@given(st.sampled_from(list(EXPECTED)), st.randoms(use_true_random=False))
def test_changed_field_gives_a_value_error_or_a_model_that_predicts(path, name, random):
    document, entries = read_archive(get_fixture_path(name))
    node, key = random.choice(list(iterate_json_fields(document)))
    node[key] = random.choice([None, True, -1, 0, 2, 2**70, 0.5, "", "1.npy", [], [1], {}, [[1]]])
    write_archive(path, document, entries)
    try:
        predictions = predict_fixture_rows(hf.load(path), name)
    except ValueError:
        return
    assert len(predictions) == len(EXPECTED[name]["predictions"])


@FUZZ_SETTINGS
@given(st.sampled_from(list(EXPECTED)), st.randoms(use_true_random=False))
def test_changed_array_gives_a_value_error_or_a_model_that_predicts(path, name, random):
    document, entries = read_archive(get_fixture_path(name))
    entry = random.choice(list(entries))
    array = np.load(io.BytesIO(entries[entry]))
    if array.size and array.dtype.kind in "if":
        special_values = [np.nan, np.inf, -np.inf] if array.dtype.kind == "f" else []
        value = random.choice([-(2**31), -2, -1, 0, 1, 1000, 2**31 - 1, *special_values])
        array.flat[random.randrange(array.size)] = value
    else:
        array = array.ravel()[1:]
    np.save(content := io.BytesIO(), array)
    write_archive(path, document, entries | {entry: content.getvalue()})
    try:
        with np.errstate(all="ignore"):
            predictions = predict_fixture_rows(hf.load(path), name)
    except ValueError:
        return
    assert len(predictions) == len(EXPECTED[name]["predictions"])


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_huge_declared_sizes_raise_without_allocating(tmp_path):
    """Each file's name is part of the error message that it must give."""
    document, entries = read_archive(get_fixture_path("version_1/network"))
    document["model"]["layers"] = [16_000, 16_000]
    header = {"descr": "<f8", "fortran_order": False, "shape": (16_001 * 16_000,)}
    np.lib.format.write_array_header_1_0(header_only := io.BytesIO(), header)
    write_archive(tmp_path / "wrong type or shape", document, entries)
    write_archive(tmp_path / "declares the shape", document, {"0.npy": header_only.getvalue()})
    zeros = {"0.npy": bytes(40 << 20)}
    write_archive(tmp_path / "compressed", document, zeros, zipfile.ZIP_DEFLATED)
    with zipfile.ZipFile(tmp_path / "entries declare", "w") as archive:
        archive.writestr("model.json", json.dumps(document))
        archive.writestr("0.npy", header_only.getvalue())
        archive.filelist[1].file_size = archive.filelist[1].compress_size = 1 << 30
    with (tmp_path / "too large").open("wb") as sparse_file:
        sparse_file.truncate(5 << 30)
    code = """
import pathlib, resource, sys
from hintfast import load
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (20 << 20),) * 2)
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        load(path)
    except ValueError as error:
        print(path.name in str(error).removeprefix(str(path)))
"""
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert output.split() == ["True"] * 5
