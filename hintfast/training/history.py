"""The errors and step counts that a training run records."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hintfast._kernels.extension import CompiledLearner, Trace

MAX_TRACE_LENGTH = 500
MIN_ROTATIONS_PER_INTERVAL = 8


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """The errors and step counts of one `Learner.run`, recorded at up to 500 checkpoints.

    Attributes
    ----------
    steps : ndarray of shape (checkpoints,)
        The value of `Learner.step` at each checkpoint.
    errors : dict of str to ndarray of shape (checkpoints,)
        Each hint's mean error on its batches since the previous checkpoint. A hint without a step
        in that interval is evaluated on a new batch.
    visits_between : dict of str to ndarray of shape (checkpoints,)
        Each hint's number of steps since the previous checkpoint.
    visits : dict of str to int
        Each hint's number of steps in the whole run.

    Examples
    --------
    >>> import hintfast as hf
    >>> learner = hf.Learner(hf.Network([1, 1]))
    >>> learner.add(hf.Examples([[0], [1]], [0, 1]))
    'examples'
    >>> learner.run(100).visits
    {'examples': 100}
    """

    steps: NDArray[np.int64]
    errors: dict[str, NDArray[np.float64]]
    visits_between: dict[str, NDArray[np.int64]]

    @property
    def visits(self) -> dict[str, int]:
        return {name: int(visits.sum()) for name, visits in self.visits_between.items()}

    def __repr__(self) -> str:
        return f"History(visits={self.visits})"


def start_trace(learner: CompiledLearner, step_count: int, hint_count: int) -> Trace:
    """Allocate the buffers in which the kernel records the checkpoints of a run."""
    # An interval is a whole number of rotations over the hints. Its minimum length bounds the
    # overhead of evaluating the hints that had no step.
    rotation_count = -(-step_count // (MAX_TRACE_LENGTH * hint_count))  # rounded up
    interval = hint_count * max(MIN_ROTATIONS_PER_INTERVAL, rotation_count)
    return Trace(learner, max(step_count // interval - 1, 0), interval)


def create_history(trace: Trace, hint_names: Sequence[str]) -> History:
    return History(
        steps=trace.steps[: trace.row_count],
        errors=dict(zip(hint_names, trace.errors[: trace.row_count].T, strict=True)),
        visits_between=dict(zip(hint_names, trace.visits[: trace.row_count].T, strict=True)),
    )
