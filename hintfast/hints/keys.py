"""Serialization of the keys by which a hint selects columns and outputs."""

from collections.abc import Iterable
from typing import Any

from hintfast.data.names import deserialize_name, serialize_name
from hintfast.data.records import Record, get_field
from hintfast.hints.value_objects import ClassIndex


def serialize_key(key: Any) -> Any:
    """Convert an index, a name, a class label or a `ClassIndex` to JSON data."""
    return {"class_index": key.index} if isinstance(key, ClassIndex) else serialize_name(key)


def deserialize_key(value: Any) -> Any:
    """Invert `serialize_key`."""
    if isinstance(value, dict) and "class_index" in value:
        return ClassIndex(value["class_index"])
    return deserialize_name(value)


def serialize_keys(keys: Iterable[Any]) -> list[Any]:
    """Convert keys to a JSON list."""
    return list(map(serialize_key, keys))


def deserialize_keys(record: Record, field_name: str) -> list[Any]:
    """Read the list of keys in ``record[field_name]``."""
    return list(map(deserialize_key, get_field(record, field_name, list)))
