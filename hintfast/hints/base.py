"""`Hint`: the options that all hints share, and the behavior of a custom hint."""

import copy
import math
from collections.abc import Container, Iterable
from dataclasses import replace
from typing import Any, ClassVar, Self, TypedDict

import numpy as np

from hintfast.data.validation import FloatArray, check_real
from hintfast.hints.custom import CustomHintAdapter
from hintfast.hints.protocol import ExampleBatch, LabelTest
from hintfast.hints.schema import Schema
from hintfast.hints.signed_indices import SignedPermutations
from hintfast.hints.spec import HintSpec
from hintfast.hints.transforms import Symmetry
from hintfast.hints.value_objects import ValueObject


class HintOptions(TypedDict, total=False, closed=True):
    """The keyword arguments that every hint accepts."""

    name: str | None
    weight: float
    exact: bool | None
    output: Any


class Hint(ValueObject):
    """A sampler of examples, and an error function of the model's outputs on them.

    To define a custom hint, subclass it and implement `sample` and `error`.

    Parameters
    ----------
    name : str, optional
        By default the class name in lower case, with a numeric suffix if that is in use.
    weight : float
        The factor on the hint's gradient. Reported errors are unweighted.
    exact : bool, optional
        In an estimator, True requires a hard constraint and False a soft constraint.
    output : index, target name, class label or ClassIndex, or a list of them
        The outputs that the hint applies to; by default all.

    Examples
    --------
    >>> import hintfast as hf
    >>> class Flat(hf.Hint):
    ...     def sample(self, n, rng, X):
    ...         return X[rng.integers(len(X), size=n)], X[rng.integers(len(X), size=n)]
    ...     def error(self, g, g2):
    ...         return hf.kernels.invariance(g, g2)
    >>> Flat(weight=0.1)
    Flat(weight=0.1)
    """

    name: str | None = None
    weight: float = 1.0
    exact: bool | None = None
    output: Any = None

    # The hint means something else for p than for 1 - p, so a classifier needs its `output`.
    _requires_class: ClassVar[bool] = False
    # An example is a pair (x, x') whose order `_complement_spec` reverses.
    _has_ordered_pairs: ClassVar[bool] = False
    # A point determines its example, so the audit evaluates each explicit row only once.
    _has_one_example_per_point: ClassVar[bool] = False

    def __init__(
        self,
        *,
        name: str | None = None,
        weight: float = 1.0,
        exact: bool | None = None,
        output: Any = None,
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"A hint's name must be a string or None, got {name!r}.")
        if name == "":
            raise ValueError("A hint's name must not be empty. Use name=None for the default.")
        if not 0 <= check_real(weight, "weight") < math.inf:
            raise ValueError(f"weight must be finite and not negative, got {weight}.")
        if exact is not None and not isinstance(exact, bool | np.bool):
            raise TypeError(f"exact must be True, False or None, got {exact!r}.")
        if isinstance(output, Iterable) and not isinstance(output, str):
            output = tuple(key.item() if isinstance(key, np.generic) else key for key in output)
            if not output:
                raise ValueError("output is empty and selects nothing. Use None for all outputs.")
        vars(self).update(
            name=name,
            weight=float(weight),
            exact=None if exact is None else bool(exact),
            output=output.item() if isinstance(output, np.generic) else output,
        )

    def sample(self, n: int, rng: np.random.Generator, X: Any) -> tuple[Any, ...]:
        """Sample n examples, and return one table of n rows for each point of an example.

        X is the training inputs, or None if there are none.
        """
        raise TypeError(f"{type(self).__name__} must define sample(n, rng, X).")

    def error(self, *g: Any) -> tuple[Any, ...]:
        """Return the mean error of the outputs `g`, then its gradient with respect to each."""
        raise TypeError(f"{type(self).__name__} must define error(*g).")

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    # The rest of hintfast uses a hint only through the methods below and those of BuiltInHint.
    # The implementations here are those of a custom hint.

    def _create_spec(self, schema: Schema) -> HintSpec:
        """Resolve the hint against a model's columns and outputs."""
        schema.require_examples()
        adapter = CustomHintAdapter(self, schema)
        return HintSpec(
            kind="user",
            weight=self.weight,
            points_per_example=adapter.points_per_example,
            draw=adapter.sample_rows,
            error=adapter.compute_error,
        )

    def _complement_spec(self, spec: HintSpec) -> HintSpec:
        """Convert the spec of a hint on 1 - p to the equivalent spec on the probability p."""
        if (error := spec.error) is None:
            return spec

        def compute_complement_error(outputs: FloatArray) -> tuple[float, FloatArray]:
            value, gradients = error(1 - outputs)
            return value, -gradients

        return replace(spec, error=compute_complement_error)

    def _check_class_count(self, name: str, class_count: int) -> None:
        """Raise `ValueError` if the hint is undefined for that many classes."""

    def _measure_violations(self, batch: ExampleBatch) -> FloatArray:
        """Return the violations, of shape (examples, outputs), in the outputs' units.

        A value is at most 0 if the example satisfies the hint, and -inf if it is to be ignored.
        """
        if (error := batch.spec.error) is None:
            raise NotImplementedError(f"{type(self).__name__} defines no violation measure.")
        errors = np.array([error(outputs)[0] for outputs in batch.outputs.swapaxes(0, 1)])
        if np.isnan(errors).any():
            raise ValueError(f"The error of the hint {batch.hint_name!r} is NaN for some examples.")
        return np.sqrt(errors.clip(0))[:, np.newaxis].repeat(batch.outputs.shape[2], axis=1)

    def _create_label_test(self, spec: HintSpec) -> LabelTest | None:
        """Select the statistical test for labels that contradict the hint, if there is one."""
        return None

    def _supports_hard_constraint(self) -> bool:
        """Return whether a model's architecture can guarantee the hint."""
        return False

    def _list_symmetries(self) -> tuple[Symmetry, ...]:
        """List the symmetries that were passed to the constructor."""
        return ()

    def _list_generators(self, spec: HintSpec, input_count: int) -> SignedPermutations:
        """List the hint's symmetries as signed permutations of the columns."""
        if spec.generators is None:
            return SignedPermutations.concatenate((), input_count)
        return SignedPermutations(spec.generators)

    def _list_permutations(self, spec: HintSpec, input_count: int) -> SignedPermutations:
        """List the signed permutations that map the first point of an example to the second."""
        return self._list_generators(spec, input_count)


def assign_hint_name(hint: Hint, used_names: Container[str]) -> str:
    """Return the hint's own name, or the first default name that is not in `used_names`."""
    if not isinstance(hint, Hint):
        raise TypeError(f"Expected a hint, such as Examples(X, y) or Oddness(), got {hint!r}.")
    if hint.name is not None:
        if hint.name in used_names:
            raise ValueError(f"There is already a hint named {hint.name!r}. Names must be unique.")
        return hint.name
    name = base_name = type(hint).__name__.lower()
    suffix = 1
    while name in used_names:
        suffix += 1
        name = f"{base_name}_{suffix}"
    return name
