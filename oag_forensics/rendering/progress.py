"""The progress bar of a verification, in a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

OnProgress = Callable[[int, int], object]  # called with the bytes done and the total


@contextmanager
def progress_bar(is_wanted: bool) -> Iterator[OnProgress]:
    """No bar is drawn for work that is already complete when it first reports progress."""
    bar: Any = None

    def advance(done: int, total: int) -> None:
        nonlocal bar
        if bar is None and is_wanted and done < total:
            from tqdm.auto import tqdm  # noqa: PLC0415 (slow to import)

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
