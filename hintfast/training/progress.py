"""An optional tqdm progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hintfast.extras import require_extra


@contextmanager
def open_progress_bar(enabled: bool, total_steps: int) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances the bar by a number of steps, or a no-op if not `enabled`."""
    if not enabled:
        yield lambda step_count: None
        return
    with require_extra("progress", "A progress bar"):
        from tqdm import tqdm
    with tqdm(total=total_steps, unit="step", unit_scale=True) as bar:
        yield bar.update
