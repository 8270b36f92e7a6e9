"""Pickles of earlier releases load, and new pickles hold public names only."""

import doctest
import io
import json
import pickle
import pickletools
import threading
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import hintfast as hf
from tests.fixtures import write_pickles
from tests.fixtures.user_classes import NetworkSubclass

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "pickles_0_1_0"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())
FIXTURE_NAMES = sorted(path.stem for path in FIXTURE_DIRECTORY.glob("*.pickle"))
PUBLIC_CLASS_NAMES = [
    *(name for name in hf.__all__ if name[0].isupper()),
    *("CommitteeClassifier", "HintClassifier", "HintRegressor"),
]

# scikit-learn warns of any estimator that another of its versions pickled.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(params=["pickle", "joblib"])
def load_fixture(request):
    def load(name):
        path = FIXTURE_DIRECTORY / f"{name}.{request.param}"
        return pickle.loads(path.read_bytes()) if request.param == "pickle" else joblib.load(path)

    return load


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_model_predicts_as_recorded(load_fixture, name):
    model, expected = load_fixture(name), EXPECTED["models"][name]
    predictions = write_pickles.predict_outputs(model, expected["table"])
    if predictions.dtype.kind == "f":
        np.testing.assert_allclose(predictions, expected["predictions"], atol=1e-4)
    else:
        assert predictions.tolist() == expected["predictions"]
    repickled = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(
        write_pickles.predict_outputs(repickled, expected["table"]), predictions
    )


def test_estimator_can_be_audited_saved_and_trained(load_fixture, tmp_path):
    model, X = load_fixture("regressor"), write_pickles.make_mixed_frame()
    assert hf.audit(model, X, samples=200)["monotonicity"].status == "guaranteed"
    hf.save(model, tmp_path / "model.npz")
    predictions = model.predict(X)
    np.testing.assert_array_equal(hf.load(tmp_path / "model.npz").predict(X), predictions)
    assert clone(model).fit(X, predictions).score(X, predictions) > 0.5
    shift = np.mean(
        model.partial_fit(X, predictions + 1, np.full(len(X), 500)).predict(X) - predictions
    )
    assert 0.7 < shift < 1.2  # the new rows have 20 times the weight of a version 1 model


@pytest.mark.parametrize("name", EXPECTED["hints"])
def test_hint_has_recorded_error(load_fixture, name):
    hint = load_fixture("hints")[name]
    assert hint == write_pickles.make_hints()[name]
    assert write_pickles.measure_hint_error(hint) == pytest.approx(EXPECTED["hints"][name])


def test_settings_and_reports_equal_new_ones(load_fixture):
    loaded, expected = load_fixture("settings"), write_pickles.make_settings()
    assert loaded["unfitted"].get_params() == expected["unfitted"].get_params()
    assert loaded["optimizers"] == expected["optimizers"]
    assert repr(loaded["schedules"]) == repr(expected["schedules"])
    assert loaded["history"].visits == {"examples": 20}
    assert loaded["report"].to_dict()["monotonicity"]["status"] == "violated"
    assert "violated" in repr(loaded["report"])


def test_special_cases_behave_as_recorded(load_fixture):
    loaded, X = load_fixture("special_cases"), write_pickles.make_numeric_frame()
    for name, expected in loaded["predictions"].items():
        np.testing.assert_allclose(loaded[name].predict(X), expected, atol=1e-4)
    regressor = loaded["loaded_regressor"]
    assert regressor.hints == [hf.UnsavedHint(name="evenhint")]
    assert regressor.cv == hf.UnsavedSetting("cv")
    assert loaded["loaded_committee"].rule == hf.UnsavedSetting("rule")
    assert type(loaded["network_subclass"]) is NetworkSubclass
    assert type(loaded["predictor"]) is hf.Predictor
    assert loaded["predictor"] is regressor.predictor_
    expected = [hf.Hint, hf.Learner, hf.audit, hf.parity, hf.check_hint, hf.kernels.oddness]
    assert loaded["globals"] == expected


def test_network_keeps_its_input_names(load_fixture):
    network, X = load_fixture("network"), write_pickles.make_numeric_frame()
    np.testing.assert_array_equal(network.predict(X[["b", "a"]]), network.predict(X.to_numpy()))


def test_old_pickle_loads_before_hintfast_is_imported(run_python):
    run_python(f"""
import pickle, sys
with open({str(FIXTURE_DIRECTORY / "network.pickle")!r}, "rb") as file:
    assert pickle.load(file).layers == (2, 4, 1)
assert not {{"sklearn", "hintfast.storage", "hintfast.export"}} & sys.modules.keys()
with open({str(FIXTURE_DIRECTORY / "committee_classifier.pickle")!r}, "rb") as file:
    assert b"hintfast." not in pickle.dumps(pickle.load(file))
""")


def test_memory_mapped_joblib_file_predicts_the_same(load_fixture, tmp_path):
    model, X = load_fixture("regressor"), write_pickles.make_mixed_frame()
    joblib.dump(model, tmp_path / "model.joblib")
    for path in FIXTURE_DIRECTORY / "regressor.joblib", tmp_path / "model.joblib":
        np.testing.assert_array_equal(joblib.load(path, mmap_mode="r").predict(X), model.predict(X))


class HintfastOnlyPickler(pickle.Pickler):
    """Omits the objects of other libraries, whose private attributes are not under test."""

    def persistent_id(self, value):
        package = type(value).__module__.partition(".")[0]
        is_omitted = package in ("numpy", "pandas") or type(value).__name__ == "StandardScaler"
        return "omitted" if is_omitted else None


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_new_pickle_holds_no_internal_name(name):
    value = pickle.loads((FIXTURE_DIRECTORY / f"{name}.pickle").read_bytes())
    if name == "special_cases":
        del value["globals"]  # functions keep their defining module
    HintfastOnlyPickler(stream := io.BytesIO()).dump(value)
    texts = {text for _, text, _ in pickletools.genops(stream.getvalue()) if isinstance(text, str)}
    assert texts & {"hintfast", "tests.fixtures.user_classes"}
    private = {text for text in texts if text.startswith(("hintfast.", "_"))}
    assert private <= {"_sklearn_version"}
    assert not texts & {"networks", "options", "skip_connection", "is_hat_basis"}


def test_estimator_pickles_its_record_and_not_its_predictor(load_fixture):
    assert b"Predictor" not in pickle.dumps(load_fixture("regressor"))


@pytest.mark.parametrize("name", PUBLIC_CLASS_NAMES)
def test_public_class_pickles_by_its_public_name_and_its_examples_run(name):
    value = getattr(hf, name)
    assert pickle.dumps(value, 0).startswith(f"chintfast\n{name}\n".encode())
    # --doctest-modules skips a class whose __module__ is not the module that defines it.
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for example in doctest.DocTestFinder().find(value, module=False, globs={}):
        assert not runner.run(example).failed


def test_parameter_that_is_newer_than_the_pickle_gets_its_default():
    estimator = hf.HintRegressor(random_state=3)
    del estimator.effort
    loaded = pickle.loads(pickle.dumps(estimator))
    assert (loaded.effort, loaded.random_state) == (1.0, 3)


def test_pickle_of_a_newer_format_raises(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("hintfast.data.records.FORMAT_VERSION", 99)
        data = pickle.dumps(hf.Network([1, 1]))
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        pickle.loads(data)


class LockedClassifier(hf.CommitteeClassifier):
    def __getstate__(self):
        state = super().__getstate__()
        del state["lock"]
        return state


def test_subclass_can_edit_its_pickle_state():
    X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    model = LockedClassifier(random_state=0).fit(X, y)
    model.lock, model.note = threading.Lock(), "kept"
    loaded = pickle.loads(pickle.dumps(model))
    assert (type(loaded), loaded.note) == (LockedClassifier, "kept")
    assert loaded.predict(X).tolist() == y


def test_name_that_a_file_holds_as_text_still_pickles(tmp_path):
    X = pd.DataFrame([[1.0, 2.0]], columns=pd.to_datetime(["2020-01-01", "2020-01-02"]))
    network = hf.Network([2, 1], parameters=[1, 10, 0])
    network.input_names = tuple(X.columns)
    hf.save(network, tmp_path / "network.npz")
    data = pickle.dumps(hf.load(tmp_path / "network.npz"))
    assert b"hintfast." not in data
    assert list(map(str, pickle.loads(data).input_names)) == list(map(str, X.columns))
