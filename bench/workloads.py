"""The training workload of all implementations: examples, oddness and monotonicity in rotation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, pairwise

import numpy as np

import hintfast as hf

LEARNING_RATE = 1e-3

# The layer widths and the batch size of each standard size.
SIZES = {
    "tiny": ((8, 16, 1), 32),
    "small": ((16, 64, 64, 1), 64),
    "medium": ((64, 128, 128, 1), 256),
    "wide": ((256, 512, 512, 1), 512),
}


@dataclass(frozen=True)
class Workload:
    """A network architecture, with data and initial parameters that are generated from `seed`.

    A rotation is three training steps, one for each hint.
    """

    layers: tuple[int, ...]
    batch_size: int
    activation: str = "relu"
    seed: int = 0
    row_count: int = 20_000
    dtype: str = "float32"

    def __str__(self) -> str:
        return f"{'-'.join(map(str, self.layers))}, batch {self.batch_size}, {self.activation}"

    @cached_property
    def examples(self) -> tuple[np.ndarray, np.ndarray]:
        """Standard normal X, and y = tanh(X w) + 0.1 · noise, which increases with column 0."""
        rng = np.random.default_rng([self.seed, 0])
        input_count, output_count = self.layers[0], self.layers[-1]
        weights = rng.standard_normal((input_count, output_count), np.float32) / input_count**0.5
        weights[0] = abs(weights[0])
        X = rng.standard_normal((self.row_count, input_count), np.float32)
        noise = rng.standard_normal((self.row_count, output_count), np.float32)
        y = np.tanh(X @ weights) + 0.1 * noise
        return X.astype(self.dtype, copy=False), y.astype(self.dtype, copy=False)

    def make_initial_parameters(self) -> np.ndarray:
        rng = np.random.default_rng([self.seed, 1])
        blocks = [
            np.vstack([rng.standard_normal((fan_in, fan_out)) / fan_in**0.5, np.zeros(fan_out)])
            for fan_in, fan_out in pairwise(self.layers)
        ]
        return np.concat(blocks, axis=None).astype(self.dtype)

    @property
    def multiply_adds_per_step(self) -> float:
        """The mean multiply-adds in a step's matrix products, with no work skipped or shared.

        Each weight enters three products, or two in the first layer, which needs no gradient with
        respect to its inputs. A rotation of three steps evaluates five batches of points.
        """
        weight_counts = [fan_in * fan_out for fan_in, fan_out in pairwise(self.layers)]
        return (3 * sum(weight_counts) - weight_counts[0]) * self.batch_size * 5 / 3

    def estimate_rotation_count(self, seconds: float = 0.02) -> int:
        """Estimate the rotations that a fast baseline does in `seconds`, and return at least 4.

        A timed call runs this many rotations, so that its fixed overhead is negligible.
        """
        operation_count = self.multiply_adds_per_step + 50 * self.batch_size * sum(self.layers)
        step_seconds = 1e-6 + operation_count / 1e11
        return max(4, round(seconds / (3 * step_seconds)))

    def pregenerate_samples(self, rotation_count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Generate the baselines' random numbers in advance, so that they are not timed.

        Each item serves one call: row indices of shape (rotation_count, 3, batch_size), and the
        increments of column 0 for monotonicity, of shape (rotation_count, batch_size).
        """
        rng = np.random.default_rng([self.seed, 2])
        call_count = 4 + 10 * self.row_count // (rotation_count * self.batch_size)
        row_indices = rng.integers(
            self.row_count, size=(call_count, rotation_count, 3, self.batch_size), dtype=np.int32
        )
        increments = rng.random((call_count, rotation_count, self.batch_size), np.float32)
        return cycle(zip(row_indices, increments, strict=True))

    def make_network(self) -> hf.Network:
        network = hf.Network(self.layers, self.activation, dtype=self.dtype)
        network.parameters = self.make_initial_parameters()
        return network

    def make_learner(self, hints=None, **options) -> hf.Learner:
        """Create the hintfast learner. `hints`, if given, replace oddness and monotonicity."""
        defaults = {"schedule": hf.SimpleRotation(), "optimizer": hf.Adam(LEARNING_RATE)}
        learner = hf.Learner(
            self.make_network(), batch_size=self.batch_size, seed=self.seed, **defaults | options
        )
        learner.add(hf.Examples(*self.examples))
        for hint in hints or [hf.Oddness(), hf.Monotonicity(increasing=[0])]:
            learner.add(hint)
        return learner
