"""The invariance hint."""

from collections.abc import Sequence
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from hintfast._kernels.extension import MAX_GROUP_SIZE
from hintfast.data.records import Record
from hintfast.data.validation import FloatArray
from hintfast.hints.base import HintOptions
from hintfast.hints.built_in_hint import BuiltInHint
from hintfast.hints.domains import Points
from hintfast.hints.protocol import ConstraintTerms, ExampleBatch, LabelTest, PairLabelTest
from hintfast.hints.registry import register_hint
from hintfast.hints.schema import Schema
from hintfast.hints.signed_indices import SignedPermutations
from hintfast.hints.spec import HintSpec
from hintfast.hints.transforms import (
    RandomTransform,
    Symmetry,
    Transform,
    create_transform_spec,
    deserialize_transform,
    serialize_transform,
)


@register_hint
class Invariance(BuiltInHint):
    """f(x) = f(x'), with error (g(x) - g(x'))**2.

    Parameters
    ----------
    *transforms : Symmetry, Shift, Scale or callable
        Each example applies one of them to x. A callable is ``transform(X, rng) -> X2``.
    points
        The hint's domain, as for `Oddness`.
    pairs : (X, X2), optional
        Explicit pairs, instead of transforms and points.
    **options
        `name`, `weight`, `exact` and `output`, as for every `Hint`.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.Invariance(hf.Symmetry(move={0: 1, 1: 0}), name="swap")
    Invariance(Symmetry(move={0: 1, 1: 0}), name='swap')
    """

    _kind = "invariance"
    transforms: tuple[Transform, ...] = ()

    def __init__(
        self,
        *transforms: Transform,
        points: Points = None,
        pairs: Sequence[ArrayLike] | None = None,
        **options: Unpack[HintOptions],
    ) -> None:
        for transform in transforms:
            if not isinstance(transform, Symmetry | RandomTransform) and not callable(transform):
                raise TypeError(
                    "A transform must be a Symmetry, Shift, Scale or function (X, rng) -> X2, "
                    f"got {transform!r}."
                )
        if bool(transforms) == (pairs is not None):
            raise ValueError("Invariance needs either transforms or pairs.")
        self._set_attributes(transforms=transforms)
        if (symmetry_count := len(self._list_symmetries())) >= MAX_GROUP_SIZE:
            raise ValueError(
                f"Invariance takes at most {MAX_GROUP_SIZE - 1:,} symmetries, got "
                f"{symmetry_count:,}. "
                "Pass only generators of the group, or use several hints."
            )
        self._initialize_hint(points, pairs, options)

    def __repr__(self) -> str:
        arguments = ", ".join(map(repr, self.transforms))
        return super().__repr__().replace(f"transforms=[{arguments}]", arguments, 1)

    def _populate_spec(self, schema: Schema, spec: HintSpec) -> None:
        if symmetries := self._list_symmetries():
            generators = (symmetry._create_permutation(schema) for symmetry in symmetries)
            spec.generators = SignedPermutations.concatenate(generators, schema.input_count).codes
        spec.transforms = tuple(
            create_transform_spec(transform, schema)
            for transform in self.transforms
            if not isinstance(transform, Symmetry)
        )

    def _list_symmetries(self) -> tuple[Symmetry, ...]:
        return tuple(transform for transform in self.transforms if isinstance(transform, Symmetry))

    def _list_permutations(self, spec: HintSpec, input_count: int) -> SignedPermutations:
        generators = self._list_generators(spec, input_count)
        group = generators.generate_group() if len(generators) else None
        # For a group too large to list, invariance under the generators is equivalent.
        return generators if group is None or len(group) == 1 else group[1:]

    def _supports_hard_constraint(self) -> bool:
        return self._is_global and len(self._list_symmetries()) == len(self.transforms)

    def _create_constraint_terms(self, spec: HintSpec, input_count: int) -> ConstraintTerms:
        return ConstraintTerms(generators=self._list_generators(spec, input_count))

    def _measure_violations(self, batch: ExampleBatch) -> FloatArray:
        return np.asarray(np.abs(batch.outputs[0] - batch.outputs[-1]))

    def _create_label_test(self, spec: HintSpec) -> LabelTest:
        return PairLabelTest("rows that it declares equivalent have different labels")

    def _serialize_arguments(self) -> Record:
        return {"transforms": list(map(serialize_transform, self.transforms))}

    @classmethod
    def _deserialize_hint(cls, record: Record, **options: Any) -> Self:
        return cls(*map(deserialize_transform, record["transforms"]), **options)
