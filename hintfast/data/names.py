"""Column names of any hashable type: reading, matching and serializing them."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
lazy from difflib import get_close_matches

import numpy as np

type ColumnNames = tuple[Hashable, ...] | None


def normalize_name(name: Any) -> Hashable:
    """Convert NumPy scalars in a name to Python's, whose text is the same in every library."""
    if isinstance(name, tuple):
        return tuple(map(normalize_name, name))
    if isinstance(name, np.datetime64 | np.timedelta64):
        name = name.astype(f"{name.dtype.kind}8[us]")
    return name.item() if isinstance(name, np.generic) else name  # type: ignore[no-any-return]


def format_name(name: Hashable) -> str:
    """Return the text by which names match, so that 2023 matches the "2023" of an Arrow table."""
    name = normalize_name(name)
    return str(int(name) if isinstance(name, float) and name.is_integer() else name)


def is_frame(table: object) -> bool:
    """Test for a data frame or an Arrow table. Instance attributes may be columns, so skip them."""
    return hasattr(type(table), "columns")


def is_record_list(table: object) -> bool:
    """Test for a list of mappings from column name to cell."""
    return isinstance(table, list | tuple) and bool(table) and isinstance(table[0], Mapping)


def list_column_names(table: Any) -> ColumnNames:
    """Return the names of a frame's columns or of records' fields, even default ones."""
    if isinstance(table, np.ndarray):
        field_names: ColumnNames = table.dtype.names
        return field_names
    if hasattr(type(table), "collect"):
        return None  # listing a lazy frame's columns would run part of its query
    if is_frame(table):
        names = table.column_names if hasattr(type(table), "column_names") else table.columns
        names = names.tolist() if hasattr(names, "tolist") else names
    elif is_record_list(table):
        names = dict.fromkeys(key for row in table if isinstance(row, Mapping) for key in row)
    else:
        return None
    return tuple([name if type(name) is str else normalize_name(name) for name in names])


def drop_default_names(names: ColumnNames) -> ColumnNames:
    """Return None for the names 0 to n - 1, which are only indices."""
    is_default = not names or all(type(name) is int and name == i for i, name in enumerate(names))
    return None if is_default else names


def get_column_names(table: object) -> ColumnNames:
    """Return a table's column names, or None if it has none or only the default 0 to n - 1."""
    return drop_default_names(list_column_names(table))


def get_target_names(y: Any) -> ColumnNames:
    """Return the column names of a table, or the name of a series."""
    if is_frame(y) or not hasattr(type(y), "name"):
        return get_column_names(y)
    return None if y.name in (None, "") else drop_default_names((normalize_name(y.name),))


def match_columns(
    names: ColumnNames, expected: ColumnNames, argument_name: str, owner: str = "the model"
) -> list[int] | None:
    """Find the index in `names` of each expected column. Return None to match by index.

    If only one side has names, columns match by index, unless those names are a permutation of
    the indices, as in a reordered frame with default names.
    """
    if names is None or names == expected:
        return None
    keys = list(map(format_name, names))
    expected_keys = list(map(format_name, expected or range(len(names))))
    indices = {key: index for index, key in enumerate(keys)}
    if len(indices) == len(keys) == len(expected_keys) and indices.keys() == set(expected_keys):
        return [indices[key] for key in expected_keys]
    if not drop_default_names(names) or not expected or not drop_default_names(expected):
        return None
    if keys == expected_keys:
        return None
    known = set(expected_keys)
    missing = [name for name in expected if format_name(name) not in indices]
    unknown = [name for name in names if format_name(name) not in known]
    repeated = [name for index, name in enumerate(names) if indices[keys[index]] != index]
    raise ValueError(
        f"{argument_name} must have the columns that {owner} was fitted on, in any order. "
        f"Missing: {missing[:20]}. Unknown: {unknown[:20]}."
        + (f" Repeated: {repeated[:20]}." if repeated else "")
    )


def find_index(
    key: Hashable, names: Sequence[Hashable] | None, count: int, context: str, table_name: str
) -> int:
    """Resolve a name or an index among `count` columns. `context` starts the error message."""
    prefix, text = f"{context} {normalize_name(key)!r}, but {table_name}", format_name(key)
    if type(key) is int and 0 <= key < count:
        for index, name in enumerate(names or ()):
            if isinstance(name, int | float) and name == key and index != key:
                assert names is not None
                raise ValueError(
                    f"{context} {key}, which is ambiguous: in {table_name} it is the name of the "
                    f"column at index {index}, and the index of the column {names[key]!r}. Write "
                    f"the name as a string: {text!r} or {format_name(names[key])!r}."
                )
        return key
    matches = [index for index, name in enumerate(names or ()) if format_name(name) == text]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ValueError(f"{prefix} has that name twice. Use an index.")
    if type(key) is int:
        raise ValueError(f"{prefix} has no such name, and its indices are 0 to {count - 1}.")
    if names is None:
        raise ValueError(f"{prefix} has no names. Use an index.")
    similar = get_close_matches(text, list(map(format_name, names)), n=1)
    advice = f"Did you mean {similar[0]!r}?" if similar else f"It has {list(names)[:20]}."
    raise ValueError(f"{prefix} has no such column. {advice}")


@dataclass(frozen=True, repr=False)
class StoredName:
    """A name that JSON cannot hold, such as a timestamp, after loading. It matches by its text."""

    text: str

    def __repr__(self) -> str:
        return self.text


def serialize_name(name: Hashable) -> Any:
    """Convert a name to JSON data: a scalar, a list for a tuple, or else {"text": ...}."""
    if name is None or isinstance(name, str | int):
        return name
    if isinstance(name, float) and math.isfinite(name):
        return name
    if isinstance(name, tuple):
        items = list(map(serialize_name, name))
        if not any(isinstance(item, dict) for item in items):
            return items
    return {"text": format_name(name)}


def deserialize_name(record: Any) -> Hashable:
    """Invert `serialize_name`. The result matches the original name."""
    if isinstance(record, list):
        return tuple(map(deserialize_name, record))
    return StoredName(str(record["text"])) if isinstance(record, dict) else normalize_name(record)
