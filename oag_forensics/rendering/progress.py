"""Progress, in a terminal and in a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

OnProgress = Callable[[int, int], object]  # takes the bytes done and the bytes in all


@contextmanager
def progress_bar(is_wanted: bool) -> Iterator[OnProgress]:
    """A bar on a terminal or in a notebook, once there is more than one chunk to wait for."""
    bar: Any = None

    def advance(done: int, total: int) -> None:
        nonlocal bar
        if bar is None and is_wanted and done < total:
            from tqdm.auto import tqdm

            bar = tqdm(
                desc="Verifying", total=total, unit="B", unit_scale=True, leave=False, disable=None
            )
        if bar is not None:
            bar.update(done - bar.n)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
