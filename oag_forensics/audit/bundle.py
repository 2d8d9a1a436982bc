"""A zip of chosen runs, for someone who will verify them under their own keyring."""

import zipfile
from collections.abc import Iterator

from oag_forensics._util.files import StrPath
from oag_forensics.audit.results import AuditResults
from oag_forensics.audit.workpaper import workpaper_html
from oag_forensics.errors import InputError
from oag_forensics.ledger.bundles import EVENTS, PAYLOADS
from oag_forensics.ledger.credentials import HINT_PATTERN
from oag_forensics.ledger.payloads import DIGEST_PATTERN, PayloadStore
from oag_forensics.recording.redaction import holds_credential
from oag_forensics.recording.values import from_bytes
from oag_forensics.rendering.output import checked_output, writing

_README = """\
An extract of an agent's signed ledger. To check it under a keyring that you trust:

    oag-forensics verify THIS.zip --keys YOUR_KEYS.toml

To test the controls again, get the policy whose digest the workpaper lists under Evidence:

    oag-forensics audit THIS.zip --keys YOUR_KEYS.toml --policy POLICY.toml

That audit is "incomplete", as that of any extract is, and cannot see what only other runs show.
The command in the workpaper is for the sender's whole ledger.

Add --profile if another signer's layout wrote the ledger. Runs imported from traces were signed
at import, which shows custody since then and not what the agent did.

Each run gets its own verdict. That these are all the runs cannot be shown from here.
workpaper.html is the sender's own report, and is not signed.
"""
_ADVICE = "signed lines and payloads cannot be masked, so use --include-secrets to send it anyway"


def write_bundle(
    audit: AuditResults, to: StrPath, payloads: PayloadStore | None, include_secrets: bool
) -> None:
    path = checked_output(audit.inputs, to, ".zip")
    with writing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("README.txt", _README)
        with bundle.open(EVENTS, "w", force_zip64=True) as events:
            for line in _lines(audit, include_secrets):
                events.write(line)
        for digest, data in _payloads(audit, payloads) if payloads else ():
            if not include_secrets and _holds_secret(audit, data):
                raise InputError(f"the payload {digest} seems to hold a credential; {_ADVICE}")
            bundle.writestr(PAYLOADS + digest.removeprefix("sha256:"), data)
        bundle.writestr("workpaper.html", workpaper_html(audit))


def _holds_secret(audit: AuditResults, data: bytes) -> bool:
    value = from_bytes(data)
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    return holds_credential(data) or audit.mask.knows_a_secret_in(value)


def _lines(audit: AuditResults, include_secrets: bool) -> Iterator[bytes]:
    """Every record that names a chosen run, rejected ones too, so that its faults go with it."""
    # A JSON escape could spell a hint another way, so a line with one is searched too.
    records = rf"""
        select run_id, raw, $1 or regexp_matches(decode(raw), $2 || '|\\[u/]') as is_suspect
        from parts semi join {audit.schema}.runs using (run_id) order by id
    """
    for row in audit.database.stream(records, [audit.mask.knows_secrets, HINT_PATTERN]):
        if row["is_suspect"] and not include_secrets and _holds_secret(audit, row["raw"]):
            raise InputError(
                f"the run {audit.mask(row['run_id'])} seems to hold a credential; {_ADVICE}"
            )
        # An element of an indented array spans lines. JSON has line ends only as spacing.
        yield b" ".join(row["raw"].splitlines()) + b"\n"


def _payloads(audit: AuditResults, store: PayloadStore) -> Iterator[tuple[str, bytes]]:
    named = f"""
        select distinct unnest(regexp_extract_all(body, '{DIGEST_PATTERN}')) as digest
        from events semi join {audit.schema}.runs using (run_id) order by digest
    """
    for row in audit.database.rows(named):
        if (data := store.get(row["digest"])) is not None:
            yield row["digest"], data
