"""Time `audit`, `save` and `load` against equivalent NumPy code."""

import os

import numpy as np
import pytest

import hintfast as hf
from bench.results import HINTFAST, require_at_least, require_at_most

HINTS = [hf.Monotonicity(increasing=[0])]


@pytest.fixture
def network(seed):
    return hf.Network([16, 64, 64, 1], seed=seed)


@pytest.fixture
def X(seed):
    return np.random.default_rng(seed).standard_normal((2000, 16), np.float32)


def test_audit(compare_times, network, X, seed):
    """The baseline samples as many pairs as the audit evaluates, but does not search."""
    probe_count = hf.audit(network, X, HINTS)["monotonicity"].probes
    block_sizes = [16 * 64, 64, 64 * 64, 64, 64]
    w1, b1, w2, b2, w3, b3 = np.split(network.parameters, np.cumsum(block_sizes))
    max_violations = {}

    def predict(rows):
        return np.tanh(np.tanh(rows @ w1.reshape(16, 64) + b1) @ w2.reshape(64, 64) + b2) @ w3 + b3

    def audit_with_hintfast():
        max_violations[HINTFAST] = hf.audit(network, X, HINTS)["monotonicity"].max_violation

    def audit_with_numpy():
        rng, low, high = np.random.default_rng(seed), X.min(axis=0), X.max(axis=0)
        rows = low + (high - low) * rng.random((probe_count, 16), np.float32)
        shifted_rows = rows.copy()
        shifted_rows[:, 0] = rng.uniform(rows[:, 0], high[0])
        max_violations["NumPy"] = (predict(rows) - predict(shifted_rows)).max()

    result = compare_times(
        "audit of a 16-64-64-1 network",
        audit_with_hintfast,
        {"NumPy": audit_with_numpy},
        require_at_least(1),
        unit_count=probe_count,
        unit="probe",
    )
    result.notes |= {name: f"max violation {value:.2f}" for name, value in max_violations.items()}


def test_audit_scales_linearly_with_samples(compare_times, network, X):
    compare_times(
        "audit, ten times the samples",
        lambda: hf.audit(network, X, HINTS, samples=100_000),
        {"10,000 samples": lambda: hf.audit(network, X, HINTS, samples=10_000)},
        require_at_most(11),
        show_in_chart=False,
    )


@pytest.fixture(params=[(16, 64, 64, 1), (256, 512, 512, 1)], ids=["small", "wide"])
def model(request, seed):
    return hf.Network(request.param, seed=seed)


def test_save(compare_times, model, tmp_path):
    def save_with_numpy():
        """Replace the file atomically, as `hf.save` does."""
        with open(tmp_path / "temporary", "wb") as file:
            np.savez(file, layers=model.layers, parameters=model.parameters)
            file.flush()
            os.fsync(file.fileno())
        os.replace(tmp_path / "temporary", tmp_path / "numpy.npz")

    model_path = tmp_path / "model.npz"
    compare_times(
        f"save {model.parameters.size:,} parameters",
        lambda: hf.save(model, model_path),
        {"NumPy": save_with_numpy},
        require_at_most(1.5),
        show_in_chart=False,
    )


def test_load(compare_times, model, tmp_path):
    model_path = tmp_path / "model.npz"
    hf.save(model, model_path)
    np.savez(tmp_path / "numpy.npz", layers=model.layers, parameters=model.parameters)

    def load_with_numpy():
        with np.load(tmp_path / "numpy.npz") as archive:
            return archive["layers"], archive["parameters"]

    compare_times(
        f"load {model.parameters.size:,} parameters",
        lambda: hf.load(model_path),
        {"NumPy": load_with_numpy},
        require_at_most(1.5),
        show_in_chart=False,
    )
