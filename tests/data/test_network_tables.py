"""Networks give bitwise identical train_and_predict for any container, dtype and memory layout."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hintfast as hf
from tests.probes import make_learner, make_random_network

NAMES = ["a", "b", "c"]
BINARY_ROWS = np.random.default_rng(0).integers(0, 2, size=(40, 3)).astype(float)
X = np.random.default_rng(1).normal(size=(40, 3))


def view_read_only(values):
    values = values.view()
    values.flags.writeable = False
    return values


def copy_misaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


def create_frame(values):
    return pd.DataFrame(values, index=range(len(values), 0, -1))


LAYOUTS = {
    "read-only": view_read_only,
    "fortran": np.asfortranarray,
    "every other row": lambda a: a.repeat(2, axis=0)[::2],
    "every other column": lambda a: a.repeat(2, axis=-1)[..., ::2],
    "backward": lambda a: a[::-1].copy()[::-1],
    "misaligned": copy_misaligned,
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "masked": np.ma.masked_array,
    "lists": np.ndarray.tolist,
}
DTYPES = ["float16", "float32", "float64", "longdouble", "int8", "uint64", "bool"]
CONVERTERS = LAYOUTS | {name: lambda a, name=name: a.astype(name) for name in [*DTYPES, "object"]}
CONVERTERS |= {
    "pandas": lambda a: create_frame(a) if a.ndim == 2 else create_frame(a)[0],
    "nullable": lambda a: (create_frame(a) if a.ndim == 2 else create_frame(a)[0]).astype("Int64"),
    "polars": lambda a: pl.DataFrame(a) if a.ndim == 2 else pl.Series(a),
}


def train_and_predict(convert, values, dtype="float32"):
    rows, reversed_rows, column = (
        convert(values),
        convert(values[::-1].copy()),
        convert(values[:, 0].copy()),
    )
    network = make_random_network([values.shape[1], 5, 1], dtype=dtype)
    learner = make_learner(
        network,
        hf.Examples(rows, column, convert(np.ones_like(values[:, 0]))),
        hf.Monotonicity(0),
        hf.Invariance(pairs=(rows, reversed_rows)),
        hf.Approximation(column, points=reversed_rows),
    )
    learner.run(12)
    np.testing.assert_array_equal(np.asarray(rows), values)
    return learner.errors(), network.predict(rows), network.jacobian(rows)


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
def test_containers_give_bitwise_identical_results(convert, dtype):
    np.testing.assert_equal(
        train_and_predict(convert, BINARY_ROWS, dtype),
        train_and_predict(np.array, BINARY_ROWS, dtype),
    )


@given(
    row_count=st.integers(1, 100),
    column_count=st.integers(1, 35),
    input_dtype=st.sampled_from(DTYPES),
    layout=st.sampled_from(list(LAYOUTS)),
    padding=st.tuples(st.integers(0, 3), st.integers(0, 17)),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_shape_stride_and_dtype_do_not_change_results(
    row_count, column_count, input_dtype, layout, padding, dtype
):
    values = np.random.default_rng(0).integers(0, 5, (row_count, column_count)).astype(input_dtype)

    def convert(a):
        """Return a view into a padded array, whose padding would change the result if read."""
        padded = np.pad(a, padding, constant_values=np.nan if a.dtype.kind == "f" else 1)
        return LAYOUTS[layout](padded[tuple(slice(padding[0], padding[0] + n) for n in a.shape)])

    expected = train_and_predict(np.array, values.astype(float), dtype)
    np.testing.assert_equal(train_and_predict(convert, values, dtype), expected)


def test_empty_table_gives_empty_predictions():
    network = hf.Network([3, 4, 2])
    assert (network.predict(X[:0]).shape, network.jacobian(X[:0]).shape) == ((0, 2), (0, 2, 3))


def test_memory_map_is_not_copied(tmp_path, rng):
    np.save(tmp_path / "rows.npy", rng.normal(size=(200_000, 9)).astype(np.float32))
    mapped, parameters = np.load(tmp_path / "rows.npy", mmap_mode="r"), []
    for table in mapped.copy(), mapped:
        tracemalloc.start()
        hints = hf.Examples(table[:, :8], table[:, 8]), hf.Monotonicity(0)
        learner = make_learner(hf.Network([8, 4, 1], seed=0), *hints)
        learner.run(10)
        parameters.append(learner.network.parameters)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < mapped.nbytes / 4  # y, a strided column, is copied
    np.testing.assert_array_equal(*parameters)


def test_row_offsets_above_32_bits(tmp_path):
    """A sparse file of 20 GiB, of which 40 pages are written."""
    rows = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(40, 2**27))[:, :3]
    rows[:] = X
    results = []
    for table in rows, X.astype(np.float32):
        examples = hf.Examples(table, table[:, 0])
        assert np.shares_memory(examples.X, table)
        learner = make_learner(make_random_network([3, 5, 1]), examples, hf.Monotonicity(0))
        learner.run(20)
        results.append((learner.errors(), learner.network.predict(table)))
    np.testing.assert_equal(*results)


@pytest.mark.parametrize(
    "create_named_frame",
    [lambda a: pd.DataFrame(a, columns=NAMES), lambda a: pl.DataFrame(a, NAMES)],
    ids=["pandas", "polars"],
)
def test_frames_are_read_by_name_in_any_order(create_named_frame):
    def train_on_tables(create_first, create_later, column):
        network = make_random_network([3, 5, 3])
        hints = [
            hf.Monotonicity(column, points=create_later(X + 1)),
            hf.Examples(create_first(X), create_first(X**2)),
            hf.Examples(create_later(2 * X), create_later(X**3)),
            hf.Invariance(pairs=(create_first(X), create_later(-X))),
            hf.Oddness(points=lambda n, rng: create_later(rng.normal(size=(n, 3)))),
        ]
        make_learner(network, *hints).run(10)
        make_learner(network, hf.Examples(create_later(X), X), hf.Convexity(column)).run(4)
        error_and_gradient = hf.error_and_gradient(network, hf.Oddness(points=create_later(X)))
        return (
            error_and_gradient,
            network.predict(create_later(X)),
            network.predict(X),
            network.jacobian(create_later(X)),
        )

    reordered = train_on_tables(
        create_named_frame, lambda a: create_named_frame(a)[["c", "a", "b"]], "b"
    )
    np.testing.assert_equal(reordered, train_on_tables(np.array, np.array, 1))


def test_box_bounds_from_a_series_match_by_name():
    table = pd.DataFrame(X, columns=NAMES)
    assert hf.Box(table.min(), table.max()) == hf.Box(table.min()[::-1], table.max()[::-1])
