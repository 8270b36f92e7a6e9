"""Problems for `Learner`: standardized training and test sets, and hints that hold for them."""

import itertools
from dataclasses import dataclass

import numpy as np

import hintfast as hf
from bench.accuracy.tables import read_dataset

TEST_ROW_COUNT = 2000
MONOTONIC_SIGNS = {
    "auto_mpg": {"displacement": -1, "horsepower": -1, "weight": -1, "model_year": 1},
    "concrete": {"cement": 1, "slag": 1, "fly_ash": 1, "water": -1, "age": 1},
    "california_housing": {"median_income": 1},
    "grid_stability": {"g1": 1, "g2": 1, "g3": 1, "g4": 1},
}


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    seed: int
    output: str = "linear"

    def make_learner(self, hints, schedule=None):
        """Create a learner with two hidden layers of 32 units, and otherwise default settings."""
        network = hf.Network([self.X.shape[1], 32, 32, 1], output=self.output, seed=self.seed)
        learner = hf.Learner(network, schedule, seed=self.seed)
        for hint in [hf.Examples(self.X, self.y), *hints]:
            learner.add(hint)
        return learner

    def compute_test_error(self, model):
        return np.mean((model.predict(self.X_test) - self.y_test) ** 2)


def simulate_problem(target_function, input_count, row_count, noise_scale, seed, output="linear"):
    """Sample standard normal inputs. The test set is noise-free and independent of `row_count`."""
    rng = np.random.default_rng(seed)
    inputs = rng.standard_normal((TEST_ROW_COUNT + row_count, input_count))
    X_test, X = np.split(inputs, [TEST_ROW_COUNT])
    y = target_function(X) + noise_scale * rng.standard_normal(row_count)
    return Problem(X, y, X_test, target_function(X_test), seed, output)


def split_dataset(X, y, training_row_count, seed, column_groups=()):
    """Split the rows at random, and standardize with the statistics of the training set.

    The columns of each of `column_groups` share a mean and a scale, which preserves symmetries.
    """
    train, test = np.split(np.random.default_rng(seed).permutation(len(X)), [training_row_count])
    center, scale = X[train].mean(axis=0), X[train].std(axis=0)
    for group in column_groups:
        center[group], scale[group] = X[train][:, group].mean(), X[train][:, group].std()
    X, y = (X - center) / scale, (y - y[train].mean()) / y[train].std()
    return Problem(X[train], y[train], X[test], y[test], seed)


def get_monotonic_signs(dataset_name, column_names):
    """Return the monotonic sign of each constrained column, by column index."""
    return {column_names.index(name): sign for name, sign in MONOTONIC_SIGNS[dataset_name].items()}


def make_monotonicity_hint(monotonic_signs, **options):
    increasing = [column for column, sign in monotonic_signs.items() if sign > 0]
    decreasing = [column for column in monotonic_signs if column not in increasing]
    return hf.Monotonicity(increasing, decreasing, **options)


def make_per_column_hints(monotonic_signs):
    return [make_monotonicity_hint({column: sign}) for column, sign in monotonic_signs.items()]


def make_swap_hint(*column_pairs):
    """Create an invariance under swapping the columns of all `column_pairs` at once."""
    return hf.Invariance(hf.Symmetry(move=dict(column_pairs) | {b: a for a, b in column_pairs}))


def compute_ridge_sum(X):
    """Compute a sum of ridge functions, which is odd and increasing in every column."""
    return np.tanh(2 * (X + 0.7 * np.roll(X, 1, axis=1))) @ np.linspace(0.2, 0.6, X.shape[1])


def compute_log_sum_exp(X):
    """Compute a smooth maximum, which is permutation-invariant and increasing in every column."""
    return np.log(np.exp(3 * X).sum(axis=1)) / 2 - 2


def compute_inverse_distance(X):
    """Compute a regularized inverse distance, in (0, 4], between points (x0, x1) and (x2, x3)."""
    return 4 / np.sqrt(1 + (X[:, 0] - X[:, 2]) ** 2 + (X[:, 1] - X[:, 3]) ** 2)


# Each function below takes a seed and the data directory, and returns a problem and its hints.


def make_small_sample_case(seed, data_directory):
    hints = [hf.Oddness(), hf.Monotonicity(range(8))]
    return simulate_problem(compute_ridge_sum, 8, 100, 0.2, seed), hints


def make_large_sample_case(seed, data_directory):
    monotonicity_hints = make_per_column_hints(dict.fromkeys(range(8), 1))
    hints = [hf.Oddness(), hf.Approximation(-4, 4), *monotonicity_hints]
    return simulate_problem(compute_ridge_sum, 8, 5000, 0.2, seed), hints


def make_duplicate_hints_case(seed, data_directory):
    problem, (oddness, monotonicity) = make_small_sample_case(seed, data_directory)
    return problem, [oddness, *[monotonicity] * 10]


def make_column_swaps_case(seed, data_directory):
    hints = [make_swap_hint(pair) for pair in itertools.combinations(range(6), 2)]
    return simulate_problem(compute_log_sum_exp, 6, 100, 0.1, seed), hints


def make_noise_free_case(seed, data_directory):
    shifts = [hf.Invariance(hf.Shift(columns, by=(-1, 1))) for columns in ([0, 2], [1, 3])]
    swaps = [make_swap_hint((0, 2), (1, 3)), make_swap_hint((0, 1), (2, 3))]
    hints = [*shifts, *swaps, hf.Approximation(0, 4)]
    return simulate_problem(compute_inverse_distance, 4, 50, 0, seed), hints


def load_monotone_case(dataset_name, training_row_count, seed, data_directory):
    X, y, column_names = read_dataset(data_directory, dataset_name)
    hints = make_per_column_hints(get_monotonic_signs(dataset_name, column_names))
    return split_dataset(X, y, training_row_count, seed), hints


def load_grid_stability_case(seed, data_directory):
    """The target is invariant under permutations of three consumers with three columns each."""
    X, y, column_names = read_dataset(data_directory, "grid_stability")
    column_groups = [
        [column_names.index(f"{prefix}{node}") for node in (2, 3, 4)]
        for prefix in ("tau", "p", "g")
    ]
    consumer_pairs = itertools.combinations(zip(*column_groups, strict=True), 2)
    hints = [make_swap_hint(*zip(*pair, strict=True)) for pair in consumer_pairs]
    hints += make_per_column_hints(get_monotonic_signs("grid_stability", column_names))
    return split_dataset(X, y, 300, seed, column_groups), hints


def load_tic_tac_toe_case(seed, data_directory):
    """The target has the board's rotations and reflections, and increases with each square."""
    X, y, _ = read_dataset(data_directory, "tic_tac_toe")
    board = np.arange(9).reshape(3, 3)
    _identity, *permutations = [
        np.rot90(squares, k).ravel().tolist() for squares in (board, board.T) for k in range(4)
    ]
    hints = [hf.Invariance(hf.Symmetry(dict(enumerate(indices)))) for indices in permutations]
    hints += make_per_column_hints(dict.fromkeys(range(9), 1))
    return split_dataset(X, y, 100, seed, [list(range(9))]), hints
