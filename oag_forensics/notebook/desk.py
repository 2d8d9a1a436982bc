"""The widget that opens a ledger, and the base class of the panels that show it."""

import glob
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import ipywidgets as widgets

import oag_forensics as oag
from oag_forensics.case import Case
from oag_forensics.errors import InputError
from oag_forensics.lab.launch import Launch
from oag_forensics.lab.workspace import bundled
from oag_forensics.notebook.parts import Html, button, on_change, row

_SEPARATOR = ";"
_FIELDS = {
    "ledger": ("Ledger", "a file, a folder, a glob or a case file"),
    "keys": ("Keyring", "keys.toml or a PEM public key, kept apart from the ledger"),
    "seals": ("Seals", f"optional; separate several with {_SEPARATOR}"),
    "policy": ("Policies", f"optional; separate several with {_SEPARATOR}"),
    "profile": ("Profile", "optional; describes another runtime's ledger format"),
    "payloads": ("Payloads", "optional; the payload folder"),
}
_LABEL = {"description_width": "5.5em"}


class Desk(widgets.VBox):  # type: ignore[misc]
    """Lets the user choose a ledger, verifies it, and passes the case on to the panels.

    Args:
        sample: The sample to open if `oag-forensics lab` was given no ledger.
        brief: Show only the verdict, and take the results for unchanged lines from the cache.
            Leave this off for an audit.
    """

    _last_chosen: ClassVar[oag.Inputs | None] = None  # running the cell again keeps the choice

    def __init__(self, sample: str = "quarter", brief: bool = False) -> None:
        self._is_brief = brief
        self._launch = launch = Launch.current()
        self._home = launch.started_in
        self._case: Case | None = None
        self._followers: list[Callable[[Case | None], object]] = []
        self._is_filling = False  # true while our code, not the user, changes the boxes
        self._filled: oag.Inputs | None = None  # a case file has more settings than our boxes

        samples, first = _samples(), Desk._last_chosen or launch.inputs
        self._sample = widgets.Dropdown(
            description="Sample",
            options={"none: my own files": ""}
            | {f"{name} (synthetic)": path for name, path in samples.items()},
            value=_sample_of(first, samples) if first else samples.get(sample, ""),
            style=_LABEL,
        )
        self._paths = {name: self._path_box(*texts) for name, texts in _FIELDS.items()}
        self._extract = widgets.Checkbox(
            description="This is an extract: runs were left out on purpose", style=_LABEL
        )
        self._extract.layout.width = "auto"
        self._progress, self._verdict = widgets.Output(), Html()
        actions = row(self._extract, button("Verify", self.verify, primary=True))
        super().__init__(
            [self._sample, *self._paths.values(), actions, self._progress, self._verdict]
        )
        on_change(self._sample, self._open_sample)
        on_change(self._extract, self._choice_changed)
        if first:
            self._fill(first)
            self.verify()
        else:
            self._open_sample()

    @property
    def case(self) -> Case:
        """The open case. Raises `InputError` if there is none."""
        if self._case is None:
            raise InputError("no ledger is open: choose one above and press Verify")
        return self._case

    def follow(self, show: Callable[[Case | None], object]) -> None:
        """Call `show` with the open case, or with None, now and after each change."""
        self._followers.append(show)
        show(self._case)

    def path(self, typed: str) -> str | None:
        """Resolve a typed path from the folder where `lab` was started. None if it is blank."""
        return self._launch.resolve(typed)

    def verify(self) -> None:
        """Read and verify the chosen files. An error is shown in the widget, and is not raised."""
        self._set_case(None)
        self._verdict.say("Verifying…")
        with self._verdict.showing_errors():
            inputs = self._filled or self._chosen()
            with _output_in(self._progress):
                case = Case(inputs, oag.VerifyOptions(reuse=self._is_brief))
            self._verdict.html = case.as_html(findings=False, details=not self._is_brief)
            Desk._last_chosen = case.inputs
            self._set_case(case)

    def _set_case(self, case: Case | None) -> None:
        if case is not self._case:
            self._case = case
            for show in self._followers:
                show(case)

    def _chosen(self) -> oag.Inputs:
        def paths(name: str) -> list[str]:
            return list(filter(None, map(self.path, self._paths[name].value.split(_SEPARATOR))))

        # `resolved_from` escapes glob characters in the starting folder, and keeps the typed ones.
        typed = list(map(self._relative, paths("ledger")))
        ledger = oag.Inputs.model_construct(ledger=typed).resolved_from(self._home).ledger
        return oag.Inputs.gather(
            ledger,
            paths("keys"),
            paths("seals"),
            paths("policy"),
            paths("payloads"),
            self._extract.value,
            paths("profile"),
        )

    def _relative(self, path: str) -> str:
        return path.removeprefix(f"{self._home}{os.sep}")

    def _open_sample(self) -> None:
        if self._is_filling:
            return
        with self._verdict.showing_errors():
            if not self._sample.value:
                self._fill(oag.Inputs.model_construct(ledger=[]))
                self._choice_changed()
            else:
                self._fill(oag.Inputs.gather(self._sample.value))
                self.verify()

    def _fill(self, inputs: oag.Inputs) -> None:
        self._is_filling = True
        for name, box in self._paths.items():
            value = getattr(inputs, name) or []
            paths = [value] if isinstance(value, str) else value
            box.value = f"{_SEPARATOR} ".join(map(self._relative, paths))
        self._extract.value = inputs.extract
        self._filled = inputs if inputs.ledger else None
        self._is_filling = False

    def _choice_changed(self) -> None:
        """Drop the case, so that its verdict is never shown under the names of other files."""
        if not self._is_filling:
            self._is_filling, self._sample.value, self._filled = True, "", None
            self._is_filling = False
            self._set_case(None)
            self._verdict.say(
                f"Choose the files and press Verify. Relative paths start at {self._home}."
            )

    def _path_box(self, label: str, hint: str) -> Any:
        box = widgets.Combobox(
            description=label, placeholder=hint, style=_LABEL, layout={"width": "95%"}
        )

        def typed() -> None:
            if not self._is_filling:
                self._choice_changed()
                names = glob.iglob(glob.escape(box.value) + "*", root_dir=self._home)  # noqa: PTH207
                box.options = sorted(islice(names, 100))

        on_change(box, typed)
        return box


def _samples() -> dict[str, Path]:
    own_copy = Path("sample_ledgers").resolve()
    folder = own_copy if own_copy.is_dir() else bundled("sample_ledgers")
    return {path.parent.name: path for path in sorted(folder.glob("*/case.toml"))}


def _sample_of(inputs: oag.Inputs, samples: dict[str, Path]) -> Path | str:
    for path in samples.values():
        with suppress(InputError):  # the user may have edited their copy
            if oag.Inputs.gather(path) == inputs:
                return path
    return ""


@contextmanager
def _output_in(output: Any) -> Iterator[None]:
    """Like `with output:`, except that the widget does not swallow an error and print it."""
    output.__enter__()
    try:
        yield
    finally:
        output.__exit__(None, None, None)
        output.clear_output()


class Panel(widgets.VBox):  # type: ignore[misc]
    """A part of a notebook that is built again each time the desk opens a case."""

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk, self._message = desk, Html()
        desk.follow(self._show)

    def build(self, case: Case) -> list[Any]:
        """Return the widgets that show `case`."""
        raise NotImplementedError

    def _show(self, case: Case | None) -> None:
        self.children = [self._message]
        self._message.say("No ledger is open." if case is None else "Working…")
        if case is not None:
            with self._message.showing_errors():
                self.children = self.build(case)
