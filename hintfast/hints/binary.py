"""The binary hint."""

from typing import Any, Self, Unpack

import numpy as np

from hintfast.data.records import Record
from hintfast.data.validation import FloatArray
from hintfast.hints.base import HintOptions
from hintfast.hints.built_in_hint import BuiltInHint
from hintfast.hints.domains import Points
from hintfast.hints.protocol import ExampleBatch
from hintfast.hints.registry import register_hint


@register_hint
class Binary(BuiltInHint):
    """f(x) is 0 or 1, with error g(x) (1 - g(x)). The output must lie in [0, 1].

    Parameters
    ----------
    points
        The hint's domain, as for `Oddness`; by default the training rows.
    **options
        `name`, `weight`, `exact` and `output`, as for every `Hint`.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.Binary(weight=0.1)
    Binary(weight=0.1)
    """

    _kind = "binary"
    points: Any = "data"

    def __init__(self, points: Points = "data", **options: Unpack[HintOptions]) -> None:
        self._initialize_hint(points, None, options)

    def _measure_violations(self, batch: ExampleBatch) -> FloatArray:
        outputs = batch.outputs[0]
        selected = outputs if batch.spec.outputs is None else outputs[:, batch.spec.outputs]
        if not 0 <= selected.min() <= selected.max() <= 1:
            raise ValueError(
                f"The hint {batch.hint_name!r} needs outputs that lie in [0, 1], but they range "
                f"from {selected.min():.3g} to {selected.max():.3g}."
            )
        return np.asarray(np.minimum(outputs, 1 - outputs))

    def _serialize_arguments(self) -> Record:
        return {}

    @classmethod
    def _deserialize_hint(cls, record: Record, **options: Any) -> Self:
        return cls(**options)
