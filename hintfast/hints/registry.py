"""The built-in hint classes, by the kind that names them in the kernels and in model files."""

from hintfast.hints.built_in_hint import BuiltInHint

HINT_TYPES: dict[str, type[BuiltInHint]] = {}


def register_hint[HintType: type[BuiltInHint]](hint_type: HintType) -> HintType:
    """Add a class to `HINT_TYPES`. Importing `hintfast` imports, and so registers, every hint."""
    if hint_type._kind in HINT_TYPES:
        raise ValueError(f"The hint kind {hint_type._kind!r} is already registered.")
    HINT_TYPES[hint_type._kind] = hint_type
    return hint_type


def get_hint_type(kind: str) -> type[BuiltInHint]:
    """Look up a hint class. Raise `ValueError` if `kind` is not registered."""
    if kind not in HINT_TYPES:
        raise ValueError(f"a hint is of the unknown kind {kind!r}; expected {sorted(HINT_TYPES)}")
    return HINT_TYPES[kind]
