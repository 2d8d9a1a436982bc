"""The inputs of one investigation, from a case file, from arguments, or from both."""

import glob
import os
from collections.abc import Iterable
from itertools import filterfalse
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field

from oag_forensics._util.files import StrPath, read_text
from oag_forensics._util.settings import Settings, parse_toml
from oag_forensics.errors import InputError
from oag_forensics.ledger.discovery import is_url, is_within, matches

OneOrMore = StrPath | Iterable[StrPath]
_Paths = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class Inputs(Settings):
    """The paths of the evidence, from `Inputs.gather`. The fields are the keys of a case file."""

    ledger: _Paths = Field(min_length=1)
    keys: str | None = Field(None, min_length=1)
    seals: _Paths = Field(default_factory=list)
    policy: _Paths = Field(default_factory=list)
    payloads: str | None = Field(None, min_length=1)
    profile: str | None = Field(None, min_length=1)
    extract: bool = False
    notes: str | None = Field(None, min_length=1)
    waive: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def gather(
        cls,
        source: OneOrMore,
        keys: OneOrMore | None = None,
        seals: OneOrMore | None = None,
        policy: OneOrMore | None = None,
        payloads: OneOrMore | None = None,
        extract: bool = False,
        profile: OneOrMore | None = None,
    ) -> "Inputs":
        """Combine a case file or a ledger with other inputs. Only the case file is read.

        The arguments are those of `oag.load`. Seals and policies are added to those of a case
        file, and the other arguments replace its values.

        Raises:
            InputError: `source` is empty or mixes a case file with other paths, the case file is
                invalid, or more than one keyring, payload folder or profile was given.
        """
        sources = as_paths(source)
        if not sources or "" in sources:
            raise InputError("name a ledger or a case file")
        if not any(each.lower().endswith(".toml") for each in sources):
            base: Inputs = cls.model_construct(ledger=sources)
        elif len(sources) == 1:
            base = cls._read_case_file(Path(sources[0]))
        else:
            raise InputError(
                "name either one case file or the ledger's files; a keyring goes after --keys"
            )
        return cls.model_construct(
            ledger=base.ledger,
            keys=_at_most_one(keys, "keyring", base.keys),
            seals=list(dict.fromkeys(base.seals + as_paths(seals))),
            policy=base.policy + as_paths(policy),
            payloads=_at_most_one(payloads, "payload folder", base.payloads),
            extract=base.extract or extract,
            profile=_at_most_one(profile, "profile", base.profile),
            notes=base.notes,
            waive=base.waive,
        )

    @classmethod
    def _read_case_file(cls, path: Path) -> Self:
        written = parse_toml(read_text(path, "case file"), cls, f"the case file {path}")
        notes = written.notes or path.with_suffix(".notes").name
        return written.model_copy(update={"notes": notes}).resolved_from(path.parent)

    def resolved_from(self, folder: Path) -> Self:
        """The same inputs, with relative paths taken from `folder`."""

        def resolve(name: str) -> str:
            return str(folder / _expand_home(name))

        def resolve_glob(name: str) -> str:
            if is_url(name):
                return name
            if os.path.lexists(resolve(name)) or glob.escape(name) == name:
                return resolve(name)
            return str(Path(glob.escape(str(folder)), _expand_home(name)))

        return self.model_copy(
            update={
                "ledger": [resolve_glob(name) for name in self.ledger],
                "keys": self.keys and resolve(self.keys),
                "seals": [resolve(name) for name in self.seals],
                "policy": [resolve(name) for name in self.policy],
                "payloads": self.payloads and resolve(self.payloads),
                "profile": self.profile and resolve(self.profile),
                "notes": self.notes and resolve(self.notes),
            }
        )

    @property
    def bundle(self) -> Path | None:
        """The evidence bundle, if the ledger is a single `.zip` file."""
        is_bundle = len(self.ledger) == 1 and self.ledger[0].lower().endswith(".zip")
        return Path(self.ledger[0]) if is_bundle else None

    @property
    def notes_file(self) -> Path:
        """The file that holds the notes: by default beside the case file or the ledger."""
        if self.notes:
            return Path(self.notes)
        if is_url(self.ledger[0]):
            return Path("case.notes")
        ledger = Path(self.ledger[0]).resolve()
        while not ledger.exists():  # a glob
            ledger = ledger.parent
        return ledger.with_name(f"{ledger.name}.notes")

    @property
    def arguments(self) -> list[str]:
        """These inputs as command-line arguments."""
        options = [part for flag, _, path in self._other_paths() for part in (flag, path)]
        return [*self.ledger, *options, *(["--extract"] if self.extract else [])]

    def check_paths(self) -> None:
        """Raise `InputError` if a local path does not exist, before a long verification starts."""
        for location in filterfalse(is_url, self.ledger):
            matches(location)
        for _, noun, path in self._other_paths():
            if not os.path.lexists(path):
                raise InputError(f"there is no {noun} at {path}")

    def _other_paths(self) -> list[tuple[str, str, str]]:
        """Each input other than the ledger: its option, what messages call it, and its path."""
        named = [
            ("--keys", "keyring", self.keys),
            *(("--seal", "seal", path) for path in self.seals),
            *(("--policy", "policy", path) for path in self.policy),
            ("--payloads", "payload folder", self.payloads),
            ("--profile", "profile", self.profile),
        ]
        return [(flag, noun, path) for flag, noun, path in named if path is not None]

    def output_path(self, path: StrPath) -> Path:
        """Return `path` as a place to write to. Raises `InputError` if it is inside the ledger."""
        output = Path(_expand_home(path))
        if is_within(output, self.ledger):
            raise InputError(f"{output} is inside the ledger being read; choose another place")
        return output


def _expand_home(path: StrPath) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 (Path would turn "" into ".")


def as_paths(paths: OneOrMore | None) -> list[str]:
    if isinstance(paths, str | os.PathLike):
        return [_expand_home(paths)]
    return [_expand_home(path) for path in paths or ()]


def _at_most_one(paths: OneOrMore | None, what: str, default: str | None) -> str | None:
    """Several are refused, because using only the last could lose a keyring's revocations."""
    if len(given := as_paths(paths)) > 1:
        raise InputError(f"give one {what}, not {len(given)}")
    return given[0] if given else default
