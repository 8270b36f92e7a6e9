"""Time committee training against the same loops in Numba and in pure Python."""

import numpy as np
import pytest

import hintfast as hf
from bench.baselines import numba_committee
from bench.results import HINTFAST, require_at_least
from bench.timing import TimedCall
from hintfast.reference import committee as reference

ROW_COUNT, EPOCH_COUNT = 20_000, 30
# Pure Python processes only as many rows as take this number of multiply-adds.
PYTHON_MULTIPLY_ADDS = 1_000_000


def compare_committee_training(compare_times, member_count, input_count, rng, show_in_chart):
    X = rng.standard_normal((ROW_COUNT, input_count))
    y = np.sign(X @ rng.standard_normal(input_count))
    y *= rng.choice([1, -1], ROW_COUNT, p=[0.9, 0.1])  # label noise prevents convergence
    initial_weights = rng.standard_normal((member_count, input_count + 1))
    committee = hf.Committee(member_count, max_epochs=EPOCH_COUNT, shuffle=False)

    def train_with_numba():
        weights = initial_weights.copy()
        numba_committee.train_committee(weights, X, y, 1.0, EPOCH_COUNT)
        return weights

    # Pure Python starts from trained weights, so that it makes no more corrections per row.
    trained_weights = train_with_numba()
    python_row_count = PYTHON_MULTIPLY_ADDS // initial_weights.size
    rows, labels = X[:python_row_count].tolist(), y[:python_row_count].tolist()

    def train_with_python():
        reference.train_committee(trained_weights.tolist(), rows, labels, "inverse_square", 1.0, 1)

    result = compare_times(
        f"committee, {member_count} members × {input_count} inputs",
        lambda: committee.fit(X, y, initial_weights),
        {"Numba": train_with_numba, "pure Python": TimedCall(train_with_python, len(rows))},
        require_at_least(2, "Numba"),
        require_at_least(200, "pure Python"),
        unit_count=ROW_COUNT * EPOCH_COUNT,
        unit="row",
        show_in_chart=show_in_chart,
    )
    assert committee.epochs == EPOCH_COUNT
    for implementation, weights in {HINTFAST: committee.weights, "Numba": trained_weights}.items():
        predictions = np.sign(np.sign(X @ weights[:, :-1].T + weights[:, -1]).sum(axis=1))
        result.notes[implementation] = f"{np.mean(predictions != y):.1%} misclassified"


@pytest.mark.parametrize(("member_count", "input_count"), [(9, 8), (15, 32), (63, 128)])
def test_committee(compare_times, seed, member_count, input_count):
    rng = np.random.default_rng(seed)
    compare_committee_training(compare_times, member_count, input_count, rng, show_in_chart=True)


@pytest.mark.parametrize("case_index", range(8))
def test_committee_with_random_shape(compare_times, seed, case_index):
    rng = np.random.default_rng([seed, case_index])
    pair_count, input_count = np.exp(rng.uniform(np.log([1, 2]), np.log([32, 129]))).astype(int)
    member_count = 2 * pair_count + 1
    compare_committee_training(compare_times, member_count, input_count, rng, show_in_chart=False)
