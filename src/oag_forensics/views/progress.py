"""Progress, in a terminal and in a notebook."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from oag_forensics.verify.scan import Progress


@contextmanager
def progress_bar(is_wanted: bool) -> Iterator[Progress]:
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
