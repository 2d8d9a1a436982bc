"""SOURCE and its options, declared once for every command that reads a ledger."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oag_forensics.cli.common import (
    Extract,
    Keys,
    Locations,
    Payloads,
    Policies,
    ProfileFile,
    Seals,
)

if TYPE_CHECKING:
    from oag_forensics.case.case import Case
    from oag_forensics.inputs import Inputs
    from oag_forensics.verify.job import Keeps


@dataclass(frozen=True)
class Source:
    inputs: "Inputs"
    cluster: str | None

    def open(self, keeps: "Keeps" = "lines", reuse: bool = False) -> "Case":
        from oag_forensics.case.case import Case
        from oag_forensics.verify.cluster import dask_client
        from oag_forensics.verify.verifier import Method

        with dask_client(self.cluster) as executor:
            return Case(self.inputs, Method(keeps, reuse, executor))


def _source(
    source: Locations,
    keys: Keys = None,
    seals: Seals = None,
    policy: Policies = None,
    payloads: Payloads = None,
    profile: ProfileFile = None,
    extract: Extract = False,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Check on this Dask cluster.")
    ] = None,
) -> Source:
    from oag_forensics.inputs import Inputs

    return Source(Inputs.gather(source, keys, seals, policy, payloads, extract, profile), cluster)


def takes_source(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the parameters of `_source` in place of the command's first one."""
    shared = inspect.signature(_source).parameters
    _, *own = inspect.signature(command).parameters.values()

    @wraps(command)
    def run(**given: Any) -> None:
        command(_source(**{name: given.pop(name) for name in shared}), **given)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*shared.values(), *own)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
