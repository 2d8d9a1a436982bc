"""The evidence bundle: a zip of chosen runs, which the receiver verifies with their own keyring."""

import logging
import zipfile
from collections.abc import Iterator

from oag_forensics._util.files import StrPath
from oag_forensics.audit.plan import AuditPlan
from oag_forensics.audit.results import AuditResults
from oag_forensics.audit.workpaper import workpaper_html
from oag_forensics.errors import InputError
from oag_forensics.ledger.bundles import EVENTS, PAYLOADS
from oag_forensics.ledger.credentials import HINT_PATTERN
from oag_forensics.ledger.payloads import DIGEST_PATTERN, PayloadStore
from oag_forensics.rendering.output import checked_output, writing
from oag_forensics.store.filters import Names
from oag_forensics.verify.verified import VerifiedLedger

logger = logging.getLogger(__name__)

_README = """\
An extract of an agent's signed ledger. To check it under a keyring that you trust:

    oag-forensics verify THIS.zip --keys YOUR_KEYS.toml

To test the controls again, get the policy whose digest the workpaper lists under Evidence:

    oag-forensics audit THIS.zip --keys YOUR_KEYS.toml --policy POLICY.toml

That audit is "incomplete", because this zip holds only part of a ledger. It also cannot find an
exception that involves a run which is not in this zip.
The command in the workpaper is for the sender's whole ledger.

Add --profile if the ledger is in another signer's format. Runs imported from traces were signed at
import. That shows that they have not changed since then, but not that the traces were true.

Each run gets its own verdict. This zip cannot show that no other runs exist.
workpaper.html is the sender's own report, and is not signed.
"""
_ADVICE = "signed lines and payloads cannot be masked, so use --include-secrets to send it anyway"


def write_bundle(
    ledger: VerifiedLedger, runs: Names, to: StrPath, include_payloads: bool, include_secrets: bool
) -> None:
    """Audit the runs, and zip their lines with the workpaper. `Case.bundle` has the details."""
    plan = AuditPlan.of(ledger.inputs, runs=runs)
    if not plan.runs:
        raise InputError("name at least one run to bundle")
    if include_payloads and ledger.payloads is None:
        raise InputError("there are no payloads to include: no payload folder was given")
    payloads = ledger.payloads if include_payloads else None
    path = checked_output(ledger.inputs, to, ".zip")
    audit = AuditResults(ledger.without_cache(), plan)
    with writing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("README.txt", _README)
        with bundle.open(EVENTS, "w", force_zip64=True) as events:
            events.writelines(_lines(audit, include_secrets))
        for digest, data in _payloads(audit, payloads) if payloads else ():
            if not include_secrets and audit.mask.finds_credential_in(data):
                raise InputError(f"the payload {digest} seems to hold a credential; {_ADVICE}")
            bundle.writestr(PAYLOADS + digest.removeprefix("sha256:"), data)
        bundle.writestr("workpaper.html", workpaper_html(audit))
    logger.debug("Bundled %d runs in %s", len(audit.plan.runs), path)


def _lines(audit: AuditResults, include_secrets: bool) -> Iterator[bytes]:
    """Every line of the chosen runs. Lines that failed verification show the receiver why."""
    # The pattern would miss a credential that is written with a JSON escape, so a line with an
    # escape is searched too.
    query = rf"""
        select run_id, raw, $1 or regexp_matches(decode(raw), $2 || '|\\[u/]') as is_suspect
        from parts semi join {audit.schema}.runs using (run_id) order by id
    """
    for row in audit.database.stream(query, [audit.mask.knows_secrets, HINT_PATTERN]):
        if row["is_suspect"] and not include_secrets and audit.mask.finds_credential_in(row["raw"]):
            raise InputError(
                f"the run {audit.mask(row['run_id'])} seems to hold a credential; {_ADVICE}"
            )
        # An event from an indented JSON array spans lines. In JSON a line break is only spacing.
        yield b" ".join(row["raw"].splitlines()) + b"\n"


def _payloads(audit: AuditResults, store: PayloadStore) -> Iterator[tuple[str, bytes]]:
    query = f"""
        select distinct unnest(regexp_extract_all(body, '{DIGEST_PATTERN}')) as digest
        from events semi join {audit.schema}.runs using (run_id) order by digest
    """
    for row in audit.database.rows(query):
        if (data := store.get(row["digest"])) is not None:
            yield row["digest"], data
