"""A ledger's verdict as text, JSON and HTML."""

from collections.abc import Iterator
from dataclasses import asdict

from oag_forensics._util.text import counted
from oag_forensics.rendering.html import render
from oag_forensics.rendering.terminal import as_text, section
from oag_forensics.store.database import Database
from oag_forensics.verify.finding_text import SHOWN_OF_EACH, finding_lines, first_findings
from oag_forensics.verify.integrity import Integrity
from oag_forensics.verify.statement import Statement

ALL_FINDINGS = "select * exclude (record) from findings"


def integrity_data(database: Database, result: Integrity) -> dict[str, object]:
    return {
        "verdict": result.verdict,
        "events": result.lines.loaded,
        "sealed_at": result.sealed_at,
        **asdict(Statement.of(result)),
        **asdict(result),
        "findings": database.stream(ALL_FINDINGS),
    }


def integrity_html(
    database: Database, result: Integrity, with_findings: bool, with_details: bool
) -> str:
    return render(
        "verdict.html",
        result=result,
        statement=Statement.of(result),
        findings=first_findings(database) if with_findings else [],
        with_details=with_details,
        shown_of_each=SHOWN_OF_EACH,
    )


def integrity_text(database: Database, result: Integrity) -> str:
    statement = Statement.of(result)
    lines = [f"{result.verdict.upper()}  {statement.hint or statement.headline}"]
    if statement.hint:
        lines.append(statement.headline)
    if result.fitting_profile:
        lines += ["", *result.fitting_profile.splitlines()]
    lines += section("Findings", finding_lines(first_findings(database)))
    lines += section("Proven", (f"  - {sentence}" for sentence in statement.proven))
    lines += section("Not proven", (f"  - {sentence}" for sentence in statement.not_proven))
    return as_text(lines + section("Evidence", _evidence_lines(result)))


def _evidence_lines(result: Integrity) -> Iterator[str]:
    yield f"  {result.lines}"
    for file in result.files[:SHOWN_OF_EACH]:
        yield f"  file  {file.digest}  {file.file}"
    if (more := len(result.files) - SHOWN_OF_EACH) > 0:
        yield f"  … and {counted(more, 'more file')}; --json lists them all"
    signers = {seal.signer for seal in result.seals}
    for key in result.keys:
        if key.events or (key.id and key.id in signers):
            yield f"  key   {key.fingerprint}  {key.id or 'PEM key without an id'} ({key.detail})"
    for seal in result.seals:
        yield f"  seal  {seal.digest}  {seal.file} ({seal.detail})"
