"""The per-hint state that a learner keeps in Python."""

import copy

import numpy as np

from hintfast.data.validation import FloatArray
from hintfast.hints.base import Hint
from hintfast.hints.spec import HintSpec
from hintfast.training.optimizers import CustomOptimizer


class Registration:
    """A hint's name and spec, and the random generators and optimizer copy for its callbacks.

    The kernel binding calls `get_generator` and `apply_optimizer_step`.
    """

    def __init__(self, name: str, hint: Hint, entropy: tuple[int, int], optimizer: object) -> None:
        self.name, self.hint = name, hint
        self.spec = HintSpec()
        self._entropy = entropy
        self._generators: dict[int, np.random.Generator] = {}
        self._optimizer: CustomOptimizer = copy.deepcopy(optimizer)  # type: ignore[assignment]

    def with_hint(self, hint: Hint) -> Registration:
        """Return a registration of `hint` that shares this one's name, optimizer and generators."""
        replacement = copy.copy(self)
        replacement.hint, replacement.spec = hint, HintSpec()
        return replacement

    def get_generator(self, stream: int) -> np.random.Generator:
        """Return the generator of random stream `stream`, and create it on first use."""
        if stream not in self._generators:
            self._generators[stream] = np.random.default_rng([*self._entropy, stream])
        return self._generators[stream]

    def apply_optimizer_step(self, parameters: FloatArray, gradient: FloatArray) -> FloatArray:
        """Apply one step of the custom optimizer to `parameters` in place, and return them."""
        result = self._optimizer.step(parameters, gradient)
        if isinstance(result, np.ndarray) and not np.array_equal(
            result, parameters, equal_nan=True
        ):
            raise TypeError(
                f"{type(self._optimizer).__name__}.step(parameters, gradient) returned new values, "
                "but it must update parameters in place, as in parameters -= update."
            )
        return parameters
