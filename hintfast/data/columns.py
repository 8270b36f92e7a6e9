"""Column specs: how each column of a user's table maps to a number in a raw row."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

type Label = str | int | float | bool
type ColumnKind = Literal[
    "number", "datetime", "zoned_datetime", "duration", "time", "category", "empty"
]

COLUMN_KINDS: tuple[ColumnKind, ...] = get_args(ColumnKind.__value__)
UNKNOWN_CODE = -1
UNKNOWN_LABEL = "<unknown category>"  # represents UNKNOWN_CODE in tables passed to callbacks


def normalize_label(text: str) -> str:
    """Strip surrounding whitespace and fold case. Spellings with equal results match.

    Case folding maps each character independently of its neighbours and of the locale. An empty
    result means that the cell is missing.
    """
    return text.strip().casefold()


def format_label(label: Label) -> str:
    """Format a label as text that does not depend on its type.

    The result is the same for 3, 3.0 and "3", for a float32 and the float64 that it was rounded
    from, for bytes and str, and for a date and its midnight.
    """
    if isinstance(label, str):
        is_bytes = label.startswith("b'") and label.endswith("'")
        return label[2:-1] if is_bytes else label.removesuffix(" 00:00:00")
    if isinstance(label, float):
        return str(int(label)) if label.is_integer() else f"{label:.7g}"
    return str(label)


@dataclass(frozen=True)
class ColumnSpec:
    """The mapping from one column of a user's table to a number in a raw row.

    Attributes
    ----------
    name : hashable or None
        None if the table has no column names.
    categories : tuple or None
        The stored labels (str, int, float or bool), or None for a numeric or temporal column.
        A label's code is its index, a missing cell is NaN, and any other label is `UNKNOWN_CODE`.
    ordered : bool
        Whether the categories are ranks. An unstored rank gets a fractional code between its
        stored neighbours, never `UNKNOWN_CODE`.
    kind : str or None
        The column's type at fit, one of `COLUMN_KINDS`. Datetimes are encoded as seconds since
        1970, durations as seconds, and times as seconds since midnight. An "empty" column was all
        missing and accepts any type. None means not recorded, as in a version 1 file.
    category_weights : tuple of float, or None
        The training weight of each category. None means equal weights.
    """

    name: Hashable = None
    categories: tuple[Label, ...] | None = None
    ordered: bool = False
    kind: ColumnKind | None = None
    category_weights: tuple[float, ...] | None = None

    @cached_property
    def codes(self) -> dict[Label, float]:
        """The code of each stored label."""
        return {label: float(code) for code, label in enumerate(self.categories or ())}

    @cached_property
    def labels_by_spelling(self) -> dict[str, list[Label]]:
        """The stored labels, grouped by their normalized text."""
        groups: dict[str, list[Label]] = {}
        for label in self.categories or ():
            groups.setdefault(normalize_label(format_label(label)), []).append(label)
        return groups

    @cached_property
    def label_types(self) -> frozenset[str]:
        """The results of `get_label_type` for the stored labels."""
        return frozenset(map(get_label_type, self.categories or ()))


def get_label_type(label: Label) -> str:
    return "text" if isinstance(label, str) else "number"


def get_spec_names(columns: Sequence[ColumnSpec]) -> tuple[Hashable, ...] | None:
    """Return the column names, or None if the table had none."""
    names = tuple([column.name for column in columns])
    return None if names.count(None) == len(names) else names


def describe_column(columns: Sequence[ColumnSpec], index: int) -> str:
    """Format a column for an error message, by name if it has one and else by index."""
    name = columns[index].name
    return f"column {index if name is None else name!r}"
