"""Time libhintfast against FANN and `Learner`, and exported C models against NumPy.

The FANN benchmarks require its headers and library (libfann-dev on Debian).
"""

import ctypes
from ctypes.util import find_library
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import hintfast as hf
from bench.baselines import numpy_network
from bench.results import HINTFAST, require_at_least, require_at_most
from bench.timing import TimedCall
from bench.workloads import SIZES, Workload
from tests.c.building import compile_c, get_library_flags

BENCH_DIRECTORY = Path(__file__).parents[1]
EXPORTED_LOOPS = {"predict": "predict_each_row", "jacobian": "differentiate_each_row"}


def build_library(relative_source_path, build_directory, *compiler_arguments):
    source = BENCH_DIRECTORY / relative_source_path
    library = build_directory / f"{source.stem}.so"
    return ctypes.CDLL(compile_c(library, "-shared", "-fPIC", source, *compiler_arguments))


def bind_arguments(function, *arguments):
    """Bind `arguments` to a C function, passing arrays as pointers and integers as size_t."""
    converters = {np.ndarray: lambda array: array.ctypes, int: ctypes.c_size_t}
    converted = (converters.get(type(value), lambda value: value)(value) for value in arguments)
    return partial(function, *converted)


class CModel:
    """The model that `create_model` returns in hintfast_network.c or fann_network.c."""

    def __init__(self, library, workload, *arguments):
        library.create_model.restype = ctypes.c_void_p
        layers, self.y = np.array(workload.layers, np.uintp), workload.examples[1]
        create_model = bind_arguments(library.create_model, layers, len(layers), *arguments)
        self.handle = ctypes.c_void_p(create_model())
        self.library, self.outputs = library, np.empty_like(self.y)
        self.predict = bind_arguments(library.predict_each_row, self.handle, self.outputs)

    def describe_error(self):
        self.predict()
        return f"error {np.mean((self.outputs - self.y) ** 2):.3f}"


@pytest.fixture(scope="module")
def create_hintfast_model(tmp_path_factory):
    build_directory = tmp_path_factory.mktemp("hintfast")
    library = build_library("speed/hintfast_network.c", build_directory, *get_library_flags())

    def create_model(workload, use_hints=False):
        return CModel(
            library,
            workload,
            workload.activation == "relu",
            workload.make_initial_parameters().astype(float),
            *workload.examples,
            workload.row_count,
            workload.batch_size,
            use_hints,
            workload.seed,
        )

    return create_model


@pytest.fixture(scope="module")
def create_fann_model(tmp_path_factory):
    if not find_library("floatfann"):
        pytest.skip("requires FANN")
    build_directory = tmp_path_factory.mktemp("fann")
    library = build_library("baselines/fann_network.c", build_directory, "-lfloatfann")

    def create_model(workload, use_rprop=False):
        return CModel(library, workload, *workload.examples, workload.row_count, use_rprop)

    return create_model


@pytest.mark.parametrize(("size", "min_speedup"), [("tiny", 2), ("small", 5)])
def test_predict_against_fann(
    compare_times, seed, create_hintfast_model, create_fann_model, size, min_speedup
):
    workload = Workload(*SIZES[size], "tanh", seed, row_count=2000)
    model = create_hintfast_model(workload)
    compare_times(
        f"predict from C, one row, {size}",
        model.predict,
        {"FANN": create_fann_model(workload).predict},
        require_at_least(min_speedup),
        unit_count=workload.row_count,
        unit="row",
    )
    expected = workload.make_network().predict(workload.examples[0])
    np.testing.assert_array_equal(model.outputs[:, 0], expected)


@pytest.mark.parametrize(("size", "min_speedup"), [("tiny", 10), ("small", 20)])
def test_train_against_fann(
    compare_times, seed, create_hintfast_model, create_fann_model, size, min_speedup
):
    workload = Workload(*SIZES[size], "tanh", seed)
    model = create_hintfast_model(workload)
    step_count = 10 * workload.row_count // workload.batch_size
    baselines = {
        "FANN (incremental)": create_fann_model(workload),
        "FANN (RPROP)": create_fann_model(workload, use_rprop=True),
    }
    run_steps = bind_arguments(model.library.run_steps, model.handle, step_count)
    result = compare_times(
        f"train on examples from C, {size}",
        TimedCall(run_steps, step_count * workload.batch_size),
        {
            name: bind_arguments(baseline.library.train_epoch, baseline.handle)
            for name, baseline in baselines.items()
        },
        require_at_least(min_speedup),
        unit_count=workload.row_count,
        unit="row",
    )
    for name, trained_model in ({HINTFAST: model} | baselines).items():
        result.notes[name] = trained_model.describe_error()


@pytest.mark.parametrize("size", ["tiny", "small", "medium"])
def test_train_against_learner(compare_times, seed, create_hintfast_model, size):
    workload = Workload(*SIZES[size], seed=seed)
    model = create_hintfast_model(workload, use_hints=True)
    step_count = 3 * workload.estimate_rotation_count()
    compare_times(
        f"train with hints from C, {size}",
        bind_arguments(model.library.run_steps, model.handle, step_count),
        {"Learner.run": partial(workload.make_learner().run, step_count)},
        require_at_most(1.05),
        unit_count=step_count,
        unit="step",
        show_in_chart=False,
    )


def compile_exported_call(model, method, X, outputs, build_directory):
    """Export `model`, and return a call that writes `method` of each row of X to `outputs`."""
    source, _ = hf.export_c(model, build_directory)
    library = build_library(
        "speed/exported_model.c", build_directory, source, f"-I{build_directory}"
    )
    function = bind_arguments(library[EXPORTED_LOOPS[method]], X.astype(float), len(X), outputs)
    return TimedCall(function, len(X))


@pytest.mark.parametrize("method", EXPORTED_LOOPS)
@pytest.mark.parametrize("size", ["tiny", "small", "medium"])
def test_exported_network(compare_times, seed, tmp_path, size, method):
    """The C code is compiled with -O2 and no processor-specific flags."""
    workload = Workload(*SIZES[size], "tanh", seed, row_count=1000)
    X, _ = workload.examples
    outputs = np.empty(X.shape if method == "jacobian" else len(X))
    first_row = X[:1] if method == "jacobian" else X[0]
    run_numpy = partial(getattr(numpy_network.Network(workload), method), first_row)
    compare_times(
        f"exported C, {method}, one row, {size}",
        compile_exported_call(workload.make_network(), method, X, outputs, tmp_path),
        {"NumPy": run_numpy},
        require_at_least(1),
        unit="row",
        total_seconds=0.4,
    )
    np.testing.assert_allclose(outputs[0], np.squeeze(run_numpy()), atol=1e-5)


def test_exported_regressor(compare_times, seed, tmp_path):
    X, y = Workload(*SIZES["tiny"], seed=seed, row_count=1000, dtype="float64").examples
    model = hf.HintRegressor([hf.Monotonicity(increasing=[0])], random_state=seed).fit(X, y[:, 0])
    outputs = np.empty(len(X))
    compare_times(
        "exported C, HintRegressor on 8 columns, one row",
        compile_exported_call(model, "predict", X, outputs, tmp_path),
        {"HintRegressor.predict": partial(model.predict, X[:1])},
        require_at_least(1),
        unit="row",
        total_seconds=0.4,
        show_in_chart=False,
    )
    np.testing.assert_allclose(outputs, model.predict(X), atol=1e-5)
