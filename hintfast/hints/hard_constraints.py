"""Selection of the hints that a model's architecture guarantees, and their combination."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from hintfast._kernels.extension import MAX_GROUP_SIZE
from hintfast.data.columns import describe_column
from hintfast.data.validation import FloatArray
from hintfast.hints.base import Hint
from hintfast.hints.built_in_hint import BuiltInHint
from hintfast.hints.protocol import ConstraintTerms
from hintfast.hints.signed_indices import SignedPermutations
from hintfast.hints.spec import HintSpec
from hintfast.hints.table_schema import TableSchema


@dataclass(frozen=True, eq=False)
class OutputConstraints:
    """The monotonic and symmetry constraints of one network.

    Attributes
    ----------
    outputs : tuple of int
        The indices of the outputs that the network computes.
    monotonic_signs : array of shape (inputs,)
        +1 for an increasing column, -1 for a decreasing one, else 0.
    group : array of shape (group_size, inputs)
        The `SignedPermutations` codes of the symmetry group. The identity is first.
    signs : array of shape (group_size,)
        The factor, +1 or -1, that each group element applies to the logits.
    """

    outputs: tuple[int, ...]
    monotonic_signs: NDArray[np.int8]
    group: NDArray[np.int32]
    signs: FloatArray

    @property
    def is_odd(self) -> bool:
        """Whether some group element negates the logits."""
        return bool((self.signs < 0).any())


@dataclass(frozen=True, eq=False)
class HardConstraints:
    """The guaranteed hints' names, each network's constraints, and each output's bounds."""

    names: tuple[str, ...]
    output_constraints: tuple[OutputConstraints, ...]
    low: FloatArray
    high: FloatArray


def supports_hard_constraint(hint: Hint) -> bool:
    """Return whether a model's architecture can guarantee the hint."""
    return hint._supports_hard_constraint()


def is_hard_constraint(hint: Hint) -> bool:
    """Return whether an estimator guarantees the hint, instead of learning it."""
    return hint.exact is not False and supports_hard_constraint(hint)


def create_constraint_terms(hint: Hint, spec: HintSpec, input_count: int) -> ConstraintTerms:
    """Express a hint as hard constraints. `supports_hard_constraint(hint)` must be true."""
    assert isinstance(hint, BuiltInHint)
    return hint._create_constraint_terms(spec, input_count)


def derive_hard_constraints(hints: Mapping[str, Hint], schema: TableSchema) -> HardConstraints:
    """Combine the hard constraints among `hints`. Raise `ValueError` if they are infeasible.

    `schema` must be in the user's units. Outputs with the same monotonic and symmetry hints share
    one `OutputConstraints`.
    """
    terms_by_name: dict[str, ConstraintTerms] = {}
    output_masks: dict[str, NDArray[np.bool] | None] = {}
    for name, hint in hints.items():
        spec = schema.create_spec(name, hint)
        if is_hard_constraint(hint):
            terms = create_constraint_terms(hint, spec, schema.input_count)
            terms_by_name[name], output_masks[name] = terms, spec.outputs
            is_invariance = terms.generators is not None and terms.output_sign > 0
            if schema.link.couples_outputs and not (is_invariance and spec.outputs is None):
                _raise_infeasible(
                    [name], "with three or more classes, each probability depends on the others"
                )
        elif hint.exact:
            raise ValueError(
                f"The hint {name!r} has exact=True, but only monotonicity along columns, oddness, "
                "invariance under a Symmetry and constant bounds can be guaranteed, and only "
                "with points=None. Omit exact to use a soft constraint."
            )
    outputs_by_names: dict[tuple[str, ...], list[int]] = {}
    bounds = np.empty((2, schema.output_count))
    for output in range(schema.output_count):
        output_terms = {
            name: terms_by_name[name]
            for name, mask in output_masks.items()
            if mask is None or mask[output]
        }
        bounds[:, output] = _intersect_bounds(output_terms, output, schema)
        # Bounds are a clamp after the network, so they do not require a separate network.
        names = tuple(name for name, terms in output_terms.items() if terms.bounds is None)
        outputs_by_names.setdefault(names, []).append(output)
    output_constraints = (
        _combine_terms({name: terms_by_name[name] for name in names}, tuple(outputs), schema)
        for names, outputs in outputs_by_names.items()
    )
    return HardConstraints(tuple(terms_by_name), tuple(output_constraints), bounds[0], bounds[1])


def list_signed_generators(
    symmetries: Iterable[ConstraintTerms], input_count: int
) -> SignedPermutations:
    """List the identity and then all generators, each with its output sign appended."""
    parts = [SignedPermutations.create_identity(input_count).append_output_sign(1)]
    parts += (
        terms.generators.append_output_sign(terms.output_sign)
        for terms in symmetries
        if terms.generators is not None
    )
    return SignedPermutations.concatenate(parts, input_count + 1)


def _raise_infeasible(names: Sequence[str], reason: str) -> NoReturn:
    quoted = ", ".join(map(repr, names))
    subject = f"hint {quoted} cannot" if len(names) == 1 else f"hints {quoted} cannot together"
    raise ValueError(
        f"The {subject} be guaranteed: {reason}. Change the hints, or pass exact=False to use a "
        "soft constraint."
    )


def _intersect_bounds(
    terms_by_name: Mapping[str, ConstraintTerms], output: int, schema: TableSchema
) -> tuple[float, float]:
    """Intersect one output's bounds with the link's range and, if it is odd, their reflection."""
    low, high = schema.link.output_range
    for terms in terms_by_name.values():
        if terms.bounds is not None:
            low, high = max(low, terms.bounds[0][output]), min(high, terms.bounds[1][output])
    if any(terms.output_sign < 0 for terms in terms_by_name.values()):
        output_sum = schema.link.odd_output_sum
        low, high = max(low, output_sum - high), min(high, output_sum - low)
    if low >= high:
        _raise_infeasible(
            [
                name
                for name, terms in terms_by_name.items()
                if terms.bounds is not None or terms.output_sign < 0
            ],
            "that forces a constant" if low == high else "no value meets the bounds",
        )
    return low, high


def _combine_terms(
    terms_by_name: Mapping[str, ConstraintTerms], outputs: tuple[int, ...], schema: TableSchema
) -> OutputConstraints:
    """Generate the symmetry group, and propagate each monotonic sign over its column's orbit."""
    symmetries = {
        name: terms for name, terms in terms_by_name.items() if terms.generators is not None
    }
    group, output_signs = _generate_signed_group(symmetries, schema.input_count)
    sources, slope_signs = group.indices, group.signs * output_signs[:, np.newaxis].astype(int)
    monotonic_signs = np.zeros(schema.input_count, np.int8)
    hint_name_by_column: dict[int, str] = {}
    for name, terms in terms_by_name.items():
        for column, sign in terms.monotonic_columns or ():
            # The network averages over the group, so every term of the average must be monotone.
            orbit, orbit_signs = sources[:, column], sign * slope_signs[:, column]
            has_opposite_sign = (monotonic_signs[orbit] == -orbit_signs).any()
            monotonic_signs[orbit] = orbit_signs
            if has_opposite_sign or (monotonic_signs[orbit] != orbit_signs).any():
                names = [hint_name_by_column.get(column, name), name]
                if (orbit != column).any() or (orbit_signs != sign).any():
                    names += symmetries
                _raise_infeasible(
                    list(dict.fromkeys(names)),
                    "the output would be both increasing and decreasing in "
                    f"{describe_column(schema.column_specs, column)}, which would be ignored",
                )
            hint_name_by_column |= dict.fromkeys(orbit.tolist(), name)
    return OutputConstraints(outputs, monotonic_signs, group.codes, output_signs)


def _generate_signed_group(
    symmetries: Mapping[str, ConstraintTerms], input_count: int
) -> tuple[SignedPermutations, FloatArray]:
    """Return the elements of the group that the hints generate, and their output signs."""
    elements = list_signed_generators(symmetries.values(), input_count).generate_group()
    if elements is None:
        _raise_infeasible(list(symmetries), f"the group has over {MAX_GROUP_SIZE} elements")
    group, output_signs = elements.split_output_signs()
    if (group.codes[1:] == group.codes[0]).all(axis=1).any():
        _raise_infeasible(list(symmetries), "they imply f(x) = -f(x), which forces a constant")
    return group, output_signs
