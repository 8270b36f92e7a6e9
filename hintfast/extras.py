"""Error reporting for optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_extra(extra: str, feature: str) -> Iterator[None]:
    """Re-raise a failed import with a message that names `feature` and the `extra` to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} requires {error.name}. Install hintfast with its {extra!r} extra: "
            f"hintfast[{extra}].",
            name=error.name,
        ) from error
