"""Pure-Python baseline: `hintfast.reference`, which computes on lists of floats."""

import numpy as np

from bench.workloads import LEARNING_RATE, Workload
from hintfast.reference import errors
from hintfast.reference.learning import Adam, Learner
from hintfast.reference.network import Network


class Trainer:
    def __init__(self, workload: Workload, rotation_count: int) -> None:
        self.X, self.y = (array.tolist() for array in workload.examples)
        self.samples = workload.pregenerate_samples(rotation_count)
        parameters = workload.make_initial_parameters().tolist()
        self.learner = Learner(
            Network(workload.layers, parameters, workload.activation),
            [self.sample_examples, self.sample_oddness, self.sample_monotonicity],
            Adam(LEARNING_RATE),
        )

    def sample_examples(self):
        indices = self.row_indices[0]
        return errors.examples, [[self.X[i] for i in indices]], [[self.y[i] for i in indices]]

    def sample_oddness(self):
        points = [self.X[i] for i in self.row_indices[1]]
        return errors.oddness, [points, [[-value for value in x] for x in points]], []

    def sample_monotonicity(self):
        points = [self.X[i] for i in self.row_indices[2]]
        shifted = [
            [x[0] + increment, *x[1:]] for x, increment in zip(points, self.increments, strict=True)
        ]
        return errors.monotonicity, [points, shifted], []

    def run_rotations(self) -> None:
        for row_indices, increments in zip(*next(self.samples), strict=True):
            self.row_indices, self.increments = row_indices.tolist(), increments.tolist()
            self.learner.run(3)

    def get_parameters(self) -> np.ndarray:
        return np.array(self.learner.network.parameters)
