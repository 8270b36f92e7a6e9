"""Records: the versioned form in which models are saved and pickled.

A record is a dict of JSON values and NumPy arrays. It may come from an untrusted file, so it is
read through the functions here, which check each field's type and shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

type Record = dict[str, Any]

FORMAT_VERSION = 2
SCALAR_TYPES = type(None), bool, int, float, str
MAX_LISTED_LABELS = 256  # more are packed into arrays, to keep the JSON document small


class FileFormatError(ValueError):
    """The data is unsupported rather than damaged. The message follows the file's path."""


def _get_scalar_type(value: object) -> type:
    return type(value.item() if isinstance(value, np.generic) else value)


def is_scalar(value: object) -> bool:
    """Return whether `value` is a JSON scalar, or a NumPy scalar that converts to one."""
    return _get_scalar_type(value) in SCALAR_TYPES


def get_field(record: Record, key: str, *types: type) -> Any:
    """Return `record[key]`, whose type must be exactly one of `types`."""
    if _get_scalar_type(value := record[key]) not in types:
        raise ValueError(f"the field {key!r} has the wrong type, {type(value).__name__}")
    return value


def get_list(record: Record, key: str, *types: type) -> tuple[Any, ...]:
    """Return the sequence `record[key]` as a tuple. Each item's type must be one of `types`."""
    values = get_field(record, key, list, tuple)
    if unexpected := set(map(_get_scalar_type, values)) - set(types):
        raise ValueError(f"the list {key!r} has an item of type {unexpected.pop().__name__}")
    return tuple(values)


def get_array(record: Record, key: str, kinds: str, *shape: int | None) -> NDArray[Any]:
    """Return a copy of the array `record[key]`.

    Its dtype must be of one of the NumPy `kinds`. None in `shape` allows any length.
    """
    array = record[key]
    if not isinstance(array, np.ndarray):
        raise ValueError(f"the field {key!r} must be an array, got {type(array).__name__}")
    has_shape = array.ndim == len(shape) and all(
        expected in (None, length) for expected, length in zip(shape, array.shape, strict=True)
    )
    if array.dtype.kind not in kinds or not has_shape:
        raise ValueError(
            f"the array {key!r} has the wrong type or shape, {array.dtype} {array.shape}"
        )
    return np.array(array, order="C")


def get_optional_array(
    record: Record, key: str, kinds: str, *shape: int | None
) -> NDArray[Any] | None:
    """Return None if `record[key]` is None, and otherwise the result of `get_array`."""
    return None if record[key] is None else get_array(record, key, kinds, *shape)


def get_finite_array(record: Record, key: str, *shape: int | None) -> NDArray[np.float64]:
    """Return a float64 copy of the array `record[key]`, which must not hold NaN or infinity."""
    array = get_array(record, key, "f", *shape).astype(np.float64, copy=False)
    if not np.isfinite(array).all():
        raise ValueError(f"the array {key!r} holds NaN or infinity")
    return array


def serialize_labels(labels: Sequence[Any]) -> Any:
    """Return scalar labels as a list or, if there are many of one type, packed into arrays."""
    types = set(map(type, labels)) if len(labels) > MAX_LISTED_LABELS else None
    if types == {str}:
        return {
            "utf8": np.frombuffer("".join(labels).encode(errors="surrogatepass"), np.uint8),
            "lengths": np.fromiter(map(len, labels), np.int32, len(labels)),
        }
    if types == {float} or (types == {int} and min(labels) >= -(2**63) and max(labels) < 2**63):
        return np.array(labels)
    return list(labels)


def get_labels(record: Record, key: str) -> tuple[Any, ...]:
    """Return the labels that `serialize_labels` stored in `record[key]`."""
    value = record[key]
    if isinstance(value, np.ndarray):
        return tuple(get_array(record, key, "if", None).tolist())
    if not isinstance(value, dict):
        return get_list(record, key, *SCALAR_TYPES)
    text = get_array(value, "utf8", "u", None).tobytes().decode(errors="surrogatepass")
    lengths = get_array(value, "lengths", "i", None)
    offsets = [0, *np.cumsum(lengths).tolist()]
    if lengths.min(initial=0) < 0 or offsets[-1] != len(text):
        raise ValueError(f"the lengths of the labels in {key!r} do not match their text")
    return tuple(text[start:stop] for start, stop in pairwise(offsets))


def set_public_module[T: type](cls: T) -> T:
    """Make a public class pickle as `hintfast.NAME`, whichever module defines it."""
    cls.__module__ = "hintfast"
    return cls


def create_pickle_state(record: Record, attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the pickle state of a model: its other attributes whole, and its versioned record."""
    return attributes | {"versioned_record": (FORMAT_VERSION, record)}


def split_pickle_state(state: dict[str, Any]) -> tuple[Record | None, int, dict[str, Any]]:
    """Return the record (None if there is none), its version and the attributes in `state`."""
    attributes = state.copy()
    version, record = attributes.pop("versioned_record", (FORMAT_VERSION, None))
    if version > FORMAT_VERSION:
        raise ValueError(
            f"The pickle has format version {version}, but this release reads up to "
            f"{FORMAT_VERSION}. Upgrade hintfast."
        )
    return record, version, attributes


@dataclass(frozen=True, repr=False)
class UnsavedSetting:
    """The placeholder, in a loaded model, for a setting that held code or rows.

    Training raises `ValueError` until the setting is assigned again.

    Attributes
    ----------
    setting : str
        The name of the constructor parameter.
    """

    setting: str

    def __call__(self, *arguments: object) -> NoReturn:
        raise ValueError(f"Cannot train with {self!r}.")

    def __repr__(self) -> str:
        return f"<the {self.setting} that was not saved, as it held code or rows; set it again>"
