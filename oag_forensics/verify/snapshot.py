"""The inputs of a case. They are read once, so editing a file does not change a loaded case."""

import logging
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Self

from oag_forensics.errors import InputError
from oag_forensics.ledger.bundles import EVENTS, Bundle, open_bundle
from oag_forensics.ledger.discovery import LedgerFile, LedgerFiles, find_ledger, is_url
from oag_forensics.ledger.formats.profiles import Profile
from oag_forensics.ledger.inputs import Inputs
from oag_forensics.ledger.keyring import Keyring
from oag_forensics.ledger.payloads import PayloadStore
from oag_forensics.ledger.seals import Seal, read_seal
from oag_forensics.ledger.times import now
from oag_forensics.policy import Policy
from oag_forensics.verify.chunks import FileRead


@dataclass(frozen=True)
class Snapshot:
    """The small inputs are held in full. Of the ledger, only the list of its files is held."""

    inputs: Inputs
    read_at: datetime
    keyring: Keyring
    policies: list[Policy]
    seals: list[Seal]
    profile: Profile | None
    bundle: Bundle | None
    ledger: LedgerFiles
    payloads: PayloadStore | None

    @classmethod
    def read(cls, inputs: Inputs, scratch: Path) -> Self:
        """Read the inputs now, to report a mistake early. A bundle is unpacked into `scratch`."""
        inputs.check_paths()
        read_at = now()  # before the files are listed, so they hold all that was written by then
        keyring = Keyring() if inputs.keys is None else Keyring.load(inputs.keys)
        policies = [Policy.load(path) for path in inputs.policy]
        seals = [read_seal(Path(path), keyring) for path in inputs.seals]
        profile = Profile.load(inputs.profile) if inputs.profile else None
        bundle = open_bundle(inputs.bundle, scratch / "bundle") if inputs.bundle else None
        if bundle:
            ledger = LedgerFiles([LedgerFile.at(bundle.events, f"{bundle.path}/{EVENTS}")])
        else:
            ledger = find_ledger(inputs.ledger)
        folder = inputs.payloads or (bundle and bundle.payloads)
        payloads = PayloadStore(folder) if folder else None
        counts = len(ledger.files), len(keyring.keys), len(seals)
        logging.getLogger(__name__).debug("Found %d ledger files, %d keys and %d seals", *counts)
        return cls(inputs, read_at, keyring, policies, seals, profile, bundle, ledger, payloads)

    def as_loaded(self, loaded: list[FileRead]) -> Self:
        """This snapshot, with each file limited to the bytes that an earlier load read from it."""
        sizes = {each.file: each.size for each in loaded}
        # Remote storage remembers the version of a file that it listed, and refuses a longer one.
        listed = find_ledger(filter(is_url, self.inputs.ledger)).files
        remote = {file.name: file for file in listed}
        files = []
        for file in self.ledger.files:
            current = file if file.is_local else remote.get(file.name)
            if current is None:
                raise InputError(f"{file.name} no longer exists")
            files.append(replace(current, size=sizes[file.name], stops_at_size=True))
        return replace(self, ledger=replace(self.ledger, files=files))
