"""Threads, progress reporting and `KeyboardInterrupt` during `fit`."""

import _thread
import threading
import time
from contextlib import nullcontext

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import hintfast as hf
from hintfast.estimators import plan
from tests.estimators.factories import make_regressor, make_table


def test_thread_count_and_progress_bar_do_not_change_predictions(capsys):
    X, y = make_table(1500)
    model = make_regressor(hf.Monotonicity([0]), hf.Convexity([2]), effort=0.03)
    threaded = clone(model).set_params(n_jobs=3, progress=True).fit(X, y).predict(X)
    assert "100%" in capsys.readouterr().err
    np.testing.assert_array_equal(threaded, model.fit(X, y).predict(X))
    assert (threaded != model.set_params(random_state=1).fit(X, y).predict(X)).any()


@pytest.mark.parametrize(("row_count", "noise"), [(60, 1), (1000, 0), (7000, 0.1)])
def test_progress_reaches_total_at_last_network(monkeypatch, row_count, noise):
    totals, counts = [], []

    def open_recording_bar(is_enabled, steps):
        totals.append(steps)
        return nullcontext(counts.append)

    monkeypatch.setattr(plan, "open_progress_bar", open_recording_bar)
    X, y = make_table(row_count, noise=noise)
    make_regressor(hf.Monotonicity([0], output=0), effort=0.5).fit(X, np.column_stack([y, -y]))
    assert [sum(counts)] == totals
    assert min(counts) >= 0
    assert 0 < counts[-1] < totals[0] / 5


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_keyboard_interrupt_stops_fit_and_threads(n_jobs):
    thread_count, started = threading.active_count(), threading.Event()

    def sample_points(n, rng):
        if n > 2 and not started.is_set():
            started.set()
            _thread.interrupt_main()
        return rng.normal(size=(n, 3))

    model = make_regressor(hf.Approximation(-9, 9, sample_points), effort=1e6, n_jobs=n_jobs)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*make_table())
    deadline = time.monotonic() + 120
    while threading.active_count() > thread_count and time.monotonic() < deadline:
        time.sleep(0.01)
    assert threading.active_count() <= thread_count
    with pytest.raises(NotFittedError):
        model.predict([[0, 0, 0]])
