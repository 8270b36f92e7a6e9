"""Conversion between hints and the JSON records of a model file."""

from collections.abc import Mapping
from typing import Any, NoReturn

from hintfast.data.records import Record, get_field, get_list, is_scalar
from hintfast.hints.base import Hint
from hintfast.hints.built_in_hint import BuiltInHint
from hintfast.hints.domains import Box
from hintfast.hints.keys import deserialize_key, deserialize_keys, serialize_key, serialize_keys
from hintfast.hints.protocol import NotSerializableError
from hintfast.hints.registry import HINT_TYPES, get_hint_type
from hintfast.hints.schema import Schema

UNSAVED_KIND = "name_only"


class UnsavedHint(Hint):
    """The placeholder in a loaded model for a hint that held code or rows. It has only a name.

    Examples
    --------
    >>> import hintfast as hf
    >>> hf.UnsavedHint(name="flat")
    UnsavedHint(name='flat')
    """

    def _create_spec(self, schema: Schema) -> NoReturn:
        raise ValueError(
            f"The hint {self.name!r} holds code or rows, so only its name was saved. Pass the "
            "hints again: audit(model, X, hints=...), or model.set_params(hints=...) to train."
        )


def serialize_hint(name: str, hint: Hint) -> Record:
    """Convert a hint to JSON data. Of one that holds code or rows, keep only `name`."""
    unsaved_record = {"key": name, "kind": UNSAVED_KIND}
    # A user's subclass of a built-in hint is not registered, and counts as code.
    if type(hint) not in HINT_TYPES.values():
        return unsaved_record
    assert isinstance(hint, BuiltInHint)
    if hint.pairs is not None:
        return unsaved_record
    try:
        points, arguments = _serialize_points(hint.points), hint._serialize_arguments()
    except NotSerializableError:
        return unsaved_record
    has_several_outputs = isinstance(hint.output, tuple)
    return {
        "key": name,
        "kind": hint._kind,
        "name": hint.name,
        "weight": hint.weight,
        "exact": hint.exact,
        "output": (serialize_keys if has_several_outputs else serialize_key)(hint.output),
        "points": points,
    } | arguments


def deserialize_hint(record: Record) -> Hint:
    """Invert `serialize_hint`."""
    if record["kind"] == UNSAVED_KIND:
        return UnsavedHint(name=record["key"])
    output = record["output"]
    return get_hint_type(record["kind"])._deserialize_hint(
        record,
        name=record["name"],
        weight=record["weight"],
        exact=record["exact"],
        output=deserialize_keys(record, "output")
        if isinstance(output, list)
        else deserialize_key(output),
        points=_deserialize_points(get_field(record, "points", type(None), str, dict)),
    )


def _serialize_points(points: Any) -> Any:
    if type(points) is Box:
        return {"low": _serialize_corner(points.low), "high": _serialize_corner(points.high)}
    if not is_scalar(points):
        raise NotSerializableError
    return points


def _serialize_corner(corner: tuple[float, ...] | Mapping[Any, Any]) -> Any:
    if not isinstance(corner, Mapping):
        return list(corner)
    if not all(map(is_scalar, corner.values())):
        raise NotSerializableError
    return {"by_column": [[serialize_key(key), bound] for key, bound in corner.items()]}


def _deserialize_points(value: Record | str | None) -> Box | str | None:
    if not isinstance(value, dict):
        return value
    return Box(_deserialize_corner(value, "low"), _deserialize_corner(value, "high"))


def _deserialize_corner(record: Record, field_name: str) -> Any:
    if isinstance(record[field_name], dict):
        return {deserialize_key(key): bound for key, bound in record[field_name]["by_column"]}
    return get_list(record, field_name, float)
