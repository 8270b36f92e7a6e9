"""Group averaging for the symmetries among the soft constraints."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from hintfast.hints.base import Hint
from hintfast.hints.hard_constraints import (
    HardConstraints,
    derive_hard_constraints,
    is_hard_constraint,
)
from hintfast.hints.invariance import Invariance
from hintfast.hints.oddness import Oddness
from hintfast.hints.table_schema import TableSchema

MAX_GROUP_SIZE = 16  # prediction time is proportional to it


def add_soft_symmetries(
    constraints: HardConstraints, hints: Mapping[str, Hint], schema: TableSchema
) -> HardConstraints:
    """Extend the networks' groups by the soft symmetries of full weight, where that is feasible.

    Training alone does not bring a symmetry within the tolerance of `audit` far from the data. The
    average over the group is the orthogonal projection onto the functions that satisfy it. The
    hints stay soft constraints: members train on them, and `names` does not list them.
    """
    accepted = {name: hints[name] for name in constraints.names}
    for name, hint in hints.items():
        if name in accepted or hint.weight < 1 or not isinstance(hint, Oddness | Invariance):
            continue
        exact_hint = copy.copy(hint)
        vars(exact_hint).update(exact=None)
        if isinstance(hint.points, str):  # "data"
            vars(exact_hint).update(points=None)
        if not is_hard_constraint(exact_hint):
            continue
        with suppress(ValueError):  # the hint conflicts with a hard constraint
            extended = derive_hard_constraints(accepted | {name: exact_hint}, schema)
            networks = extended.output_constraints
            # More networks would separate outputs that a custom hint may relate.
            if len(networks) == len(constraints.output_constraints) and all(
                len(network.group) <= MAX_GROUP_SIZE for network in networks
            ):
                accepted[name] = exact_hint
                constraints = replace(extended, names=constraints.names)
    return constraints
