"""The choices about how a ledger is verified."""

from dataclasses import dataclass
from typing import Any, get_args

from oag_forensics.errors import InputError
from oag_forensics.verify.job import Keeps


@dataclass(frozen=True)
class VerifyOptions:
    """How a ledger is verified. The defaults check every line and keep all of it.

    Attributes:
        keeps: What is kept of each event. `"lines"` keeps everything. `"bodies"` drops the original
            bytes, which `raw` and `bundle` need. `"verdict"` keeps only what the verdict and a seal
            need. Keeping less is quicker.
        reuse: Take the results for unchanged lines from the cache. The verdict then says so.
        executor: A Dask client or a `concurrent.futures` executor to check the lines on.
        cluster: The address of a Dask scheduler to connect to, in place of `executor`.
        progress: Show a progress bar for a large ledger.
    """

    keeps: Keeps = "lines"
    reuse: bool = False
    executor: Any = None
    cluster: str | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if self.keeps not in get_args(Keeps):
            raise InputError(f"`keeps` must be one of {get_args(Keeps)}, not {self.keeps!r}")
