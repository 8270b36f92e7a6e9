"""The distributions of sampled points, steps and transforms."""

import itertools

import numpy as np
import pytest
from scipy import stats

import hintfast as hf
from tests.probes import (
    GradientRecorder,
    make_last_hint_learner,
    make_learner,
    make_linear_network,
    record_first_step,
)

DATA = np.random.default_rng(0).uniform([0, 10, -5], [1, 30, -3], size=(25, 3))
OTHER_ROWS = np.random.default_rng(1).uniform([50, 60, 70], [51, 62, 74], size=(6, 3))


def make_examples(X=DATA, **options):
    return hf.Examples(X, np.zeros(len(X)), **options)


def sample_points(points, *data):
    batches = []
    hint = hf.Invariance(lambda X, rng: batches.append(X) or X, points=points)
    make_last_hint_learner(hf.Network([3, 1], dtype="float64"), *data, hint).run(50)
    return np.concatenate(batches)


def to_row_set(rows):
    return set(map(tuple, rows))


def assert_uniform(values, low, high):
    assert low <= values.min() <= values.max() <= high
    assert stats.kstest(values, stats.uniform(low, high - low).cdf).pvalue > 1e-4


def sample_differences(hint, *data, weights=(1.0, 2**0.5, 5**0.5), steps=600):
    """Return x' - x of each example, from a linear model's gradient 2 (g' - g) (x' - x)."""
    recorder = GradientRecorder()
    make_last_hint_learner(
        make_linear_network(weights), *data, hint, optimizer=recorder, batch_size=1
    ).run(steps)
    gradients = np.array(recorder.gradients)[:, :-1]
    return gradients / np.sqrt(2 * gradients @ weights)[:, None]  # signed so that g' > g


def test_data_samples_exactly_the_training_rows():
    assert to_row_set(sample_points("data", make_examples())) == to_row_set(DATA)


def test_data_pools_all_examples_except_zero_weight_rows():
    weighted = make_examples(OTHER_ROWS, sample_weight=[1, 0, 2, 0, 0, 3])
    samples = to_row_set(sample_points("data", make_examples(), weighted))
    assert samples == to_row_set(DATA) | to_row_set(OTHER_ROWS[[0, 2, 5]])


def test_array_rows_are_sampled_uniformly():
    rows, counts = np.unique(sample_points(OTHER_ROWS), axis=0, return_counts=True)
    assert to_row_set(rows) == to_row_set(OTHER_ROWS)
    assert stats.chisquare(counts).pvalue > 1e-4


def test_default_points_are_mostly_near_rows_and_cover_bounding_box():
    samples = sample_points(None, make_examples())
    scaled = (samples - DATA.min(axis=0)) / np.ptp(DATA, axis=0)
    assert (scaled.min(axis=0) < -0.05).all()
    assert (scaled.max(axis=0) > 1.05).all()
    assert np.abs(scaled - 0.5).max() < 1
    assert np.histogramdd(scaled, 3, [(0, 1)] * 3)[0].all()
    diagonal = np.linspace(0, 1, 50)[:, None].repeat(3, axis=1)
    assert 0.7 < np.mean(np.ptp(sample_points(None, make_examples(diagonal)), axis=1) < 0.3) < 0.9


def test_box_is_sampled_uniformly_without_data():
    samples = sample_points(hf.Box([-1, 5, 2], [1, 9, 2]))
    assert_uniform(samples[:, 0], -1, 1)
    assert_uniform(samples[:, 1], 5, 9)
    assert (samples[:, 2] == 2).all()
    assert abs(np.corrcoef(samples[:, :2].T)[0, 1]) < 0.08


def test_partial_box_takes_other_columns_from_data():
    samples = sample_points(hf.Box({1: 100}, {1: 101}), make_examples())
    assert_uniform(samples[:, 1], 100, 101)
    assert to_row_set(samples[:, ::2]) == to_row_set(DATA[:, ::2])
    one_sided = sample_points(hf.Box({1: 20}, {}), make_examples())
    assert_uniform(one_sided[:, 1], 20, DATA[:, 1].max())


def test_callable_supplies_the_points():
    samples = sample_points(lambda n, rng: rng.uniform(7, 8, (n, 3)))
    assert_uniform(samples.ravel(), 7, 8)
    assert len(to_row_set(samples)) == len(samples)


def test_explicit_pairs_are_sampled_jointly():
    offsets = np.array([[1, 0, 0], [0, 2, 0], [0, 0, 3], [4, 0, 0], [0, 5, 0], [0, 0, 6]])
    differences = sample_differences(hf.Invariance(pairs=(OTHER_ROWS, OTHER_ROWS + offsets)))
    assert to_row_set(differences.round(6)) == to_row_set(offsets)


def test_replacing_examples_updates_dependent_domains():
    batches = []
    recording_hint = hf.Invariance(lambda X, rng: batches.append(X) or X)
    learner = make_last_hint_learner(hf.Network([3, 1]), make_examples(), recording_hint)
    learner.replace("examples", make_examples(OTHER_ROWS))
    learner.run(5)
    assert np.min(batches) > 45


def make_flat_interval_network(low, high, dtype):
    """Return a network that is constant in [low, high] along column 0, and decreasing outside."""
    network = hf.Network([3, 2, 1], "relu", dtype=dtype)
    network.parameters = [1, -1, 0, 0, 0, 0, -high, low, -1, 1, 0]
    return network


@pytest.mark.parametrize(
    ("points", "rows"),
    [
        (hf.Box([2, 0, 0], [3, 1, 1]), [[2], [3]]),
        (hf.Box({0: 2}, {0: 3}), [[2], [3]]),
        (OTHER_ROWS, OTHER_ROWS),
        ("data", DATA),
        (lambda n, rng: rng.uniform(2, 3, (n, 3)), [[2], [3]]),
    ],
    ids=["box", "box by column", "array", "data", "callable"],
)
@pytest.mark.parametrize("kind", [hf.Monotonicity, hf.Convexity])
@pytest.mark.parametrize("direction", [([0], []), ([], [0])])
def test_steps_reach_domain_boundary_without_crossing(kind, direction, points, rows, dtype):
    low, high = np.min(rows, axis=0)[0], np.max(rows, axis=0)[0]

    def compute_error(margin):
        """Sum the errors of a network that varies only outside the margin, and of its negation."""
        network, total = make_flat_interval_network(low - margin, high + margin, dtype), 0
        for _ in range(2):
            network.parameters[-3:] *= -1
            total += record_first_step(
                network, make_examples(), kind(*direction, points), batch_size=2000
            )[0]
        return total

    assert compute_error(1e-4) == 0
    assert compute_error(-0.02) > 0


def test_monotonicity_steps_one_column_with_its_sign_at_several_scales():
    hint = hf.Monotonicity([0], [1], hf.Box([0, 0, 0], [1, 1000, 1]))
    steps = sample_differences(hint, weights=(-1, 1, 1)) * [-1, 1, 1]
    assert len(steps) > 590  # this linear model violates every pair
    assert ((steps != 0).sum(axis=1) == 1).all()
    for column, width in (0, 1), (1, 1000):
        sizes = steps[steps[:, column] != 0, column] / width
        assert len(sizes) > 240
        assert 0 < sizes.min() < 0.01 < 0.3 < sizes.max() <= 1
    assert record_first_step(make_linear_network([1, -1, 5]), hint)[0] == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_convexity_compares_the_midpoint_with_the_chord(sign):
    network = hf.Network([3, 2, 1], "relu", dtype="float64")  # sign * |x0|
    network.parameters = [1, -1, 0, 0, 0, 0, 0, 0, sign, sign, 0]
    box = hf.Box([-1] * 3, [1] * 3)
    convex, concave = (
        record_first_step(network, hf.Convexity(*c, box))[0] for c in [(0, ()), ((), 0)]
    )
    satisfied_error, violated_error = (convex, concave)[::sign]
    assert satisfied_error < 1e-30
    assert violated_error > 1e-4


def test_a_shift_adds_one_amount_to_its_columns():
    differences = sample_differences(hf.Invariance(hf.Shift([0, 2], by=(1, 3)), points=OTHER_ROWS))
    np.testing.assert_allclose(differences, differences[:, :1] * [1, 0, 1], atol=1e-9)
    assert_uniform(differences[:, 0], 1, 3)


def test_a_scale_multiplies_its_columns_by_one_amount():
    differences = sample_differences(
        hf.Invariance(hf.Scale([0, 1], by=(2, 5)), points=[[1, 10, 3]])
    )
    np.testing.assert_allclose(differences, differences[:, :1] * [1, 10, 0], atol=1e-9)
    assert_uniform(1 + differences[:, 0], 2, 5)


def test_each_example_takes_one_of_the_transforms():
    transforms = hf.Shift(0, (1, 1)), lambda X, rng: np.add(X, [0, 2, 0]), hf.Symmetry(negate=[2])
    differences = sample_differences(hf.Invariance(*transforms, points=[[0, 0, -2]])).round(6)
    rows, counts = np.unique(differences, axis=0, return_counts=True)
    assert to_row_set(rows) == {(1, 0, 0), (0, 2, 0), (0, 0, 4)}
    assert stats.chisquare(counts).pvalue > 1e-4


def test_symmetry_permutes_and_then_negates():
    symmetry = hf.Symmetry(move={0: 1, 1: 2, 2: 0}, negate=[1])
    error, _ = hf.error_and_gradient(
        make_linear_network([1, 10, 100]), hf.Oddness(symmetry, [[1, 2, 3]])
    )
    assert error == (np.dot([1, 2, 3], [1, 10, 100]) + np.dot([3, -1, 2], [1, 10, 100])) ** 2


def test_whole_generated_group_is_sampled():
    x, weights = np.array([1.0, 2, 4]), np.array([1, 2**0.5, 5**0.5])
    generators = hf.Symmetry({0: 1, 1: 0}), hf.Symmetry({0: 1, 1: 2, 2: 0}), hf.Symmetry(negate=0)
    hint = hf.Invariance(*generators, points=[x])
    signs = list(itertools.product([1, -1], repeat=3))
    offsets = [x - np.multiply(image, s) for image in itertools.permutations(x) for s in signs][1:]
    assert to_row_set(sample_differences(hint).round(6)) == to_row_set(offsets)
    error, _ = hf.error_and_gradient(make_linear_network(weights), hint)
    assert error == pytest.approx(np.mean((offsets @ weights) ** 2))


def test_truncated_group_is_sampled_evenly():
    """Under all 12! permutations, a column is equally likely to map to any column."""
    swaps = [hf.Symmetry({i: i + 1, i + 1: i}) for i in range(11)]
    hint = hf.Invariance(*swaps, points=np.eye(12)[:1])
    differences = sample_differences(hint, weights=np.arange(12.0), steps=3000)
    counts = np.bincount(differences.argmax(axis=1))[1:]
    assert len(counts) == 11
    assert counts.min() > 0.4 * 3000 / 12


def test_custom_hint_receives_batch_size_generator_and_positive_weight_rows():
    calls = []

    class RecordingHint(hf.Hint):
        def sample(self, n, rng, X):
            calls.append((n, rng.random(), X))
            return (np.zeros((n, 3)),)

        def error(self, g):
            return 0.0, np.zeros_like(g)

    data = make_examples(OTHER_ROWS, sample_weight=[1, 0, 2, 0, 0, 3])
    make_learner(hf.Network([3, 1]), RecordingHint(), data, batch_size=700).run(4)
    (n, first, X), (_, second, _) = calls[-2:]
    assert n == 700
    assert first != second
    assert not X.flags.writeable
    np.testing.assert_array_equal(X, OTHER_ROWS[[0, 2, 5]])
    make_learner(hf.Network([3, 1]), RecordingHint()).run(1)
    assert calls[-1][2] is None
