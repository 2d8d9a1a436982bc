"""Every file that a user's own control reads is known by its hash, or the control is refused."""

import gzip
import hashlib
import os
from pathlib import Path

import duckdb
import pytest

import oag_forensics as oag
from oag_forensics.audit import own_controls
from oag_forensics.audit.controls import Control
from oag_forensics.audit.own_controls import run_own_control
from oag_forensics.audit.runner import run_control
from oag_forensics.audit.scope import AuditScope


@pytest.fixture
def loaded(empty_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("actor,n\ngus,1\n")
    Path("b.csv").write_text("actor,n\nana,2\n")
    Path("a.csv.gz").write_bytes(gzip.compress(b"actor,n\ngus,1\n"))
    Path("a.json").write_text('{"actor": "gus"}')
    duckdb.connect().execute("copy (from 'a.csv') to 'a.parquet'")
    return empty_run


def files_of(case, sql):
    return run_own_control(case._ledger.tables.events, sql, "result")


@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ("from events join runs using (run_id), range(2), unnest([1]); -- no file", []),
        ("select body like 'https://%' from events, json_each(body)", []),
        ("from events join 'a.csv' using (actor)", ["a.csv"]),
        ("from read_csv('*.csv')", ["a.csv", "b.csv"]),
        ("from read_csv(['b.csv', 'a.csv'])", ["a.csv", "b.csv"]),
        ("from read_csv('a.csv', auto_detect = false, columns = {a: 'text', n: 'int'}, header = 1)",
         ["a.csv"]),
        ("from 'a.csv.gz'", ["a.csv.gz"]),
        ("select count(*) from read_parquet('a.parquet')", ["a.parquet"]),
        ("from 'a.parquet', read_json('a.json')", ["a.json", "a.parquet"]),
        ("from events, read_text('a.csv') where contains(content, actor)", ["a.csv"]),
        ("from read_blob('*.csv') where size > 1", ["a.csv", "b.csv"]),
        ("with p as (from 'a.csv') from events where actor in (select actor from p)", ["a.csv"]),
        ("from read_csv(chr(97) || '.csv')", ["a.csv"]),
        ("from query('from ''a' || '.csv''')", ["a.csv"]),
        ("from query_table('b.csv')", ["b.csv"]),
    ],
)  # fmt: skip
def test_each_file_is_listed_with_its_size_and_hash(loaded, sql, names):
    contents = {name: Path(name).read_bytes() for name in names}
    assert [(file.file, file.size, file.digest) for file in files_of(loaded, sql)] == [
        (name, len(data), f"sha256:{hashlib.sha256(data).hexdigest()}")
        for name, data in contents.items()
    ]


def test_the_rows_stay_those_of_the_bytes_that_were_hashed(loaded):
    [first] = files_of(loaded, "from 'a.csv'")
    Path("a.csv").write_text("actor,n\neve,1\n")
    assert loaded._ledger.database.rows("from result") == [{"actor": "gus", "n": 1}]
    assert files_of(loaded, "from 'a.csv'")[0].digest != first.digest
    assert loaded._ledger.database.rows("from result") == [{"actor": "eve", "n": 1}]


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("from 'absent.csv'", "absent.csv"),
        ("from events, read_text('absent.txt') where contains(content, actor)", "finds no file"),
        ("from read_csv('memory://a.csv')", "cannot read a URL"),
        ("from read_text('memory://a.csv')", "not a URL"),
        ("from glob('*.csv')", "what glob reads"),
        ("select size from read_text('a.csv')", "without its `content`"),
        ("from user_tables.mine", "not part of the evidence"),
        ("with gone as (delete from runs returning *) from gone", "VIEW"),
        ("with done as (copy runs to 'runs.csv') from done", "VIEW"),
    ],
)
def test_what_cannot_be_accounted_for_is_refused(loaded, sql, reason):
    loaded.sql("create or replace table mine as select 1")
    control = Control("mine", "own", "", "", "item", sql, needs_policy=False)
    with pytest.raises(oag.InputError, match=f"the control mine: .*{reason}"):
        run_control(loaded._ledger.tables, control, AuditScope(None, None), "unused")
    assert (len(loaded.runs), Path("runs.csv").exists()) == (1, False)


def replace_and_restore():
    status = Path("a.csv").stat()
    Path("copy").write_bytes(Path("a.csv").read_bytes())
    os.utime("copy", ns=(status.st_atime_ns, status.st_mtime_ns))
    Path("copy").replace("a.csv")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda: Path("a.csv").write_text("actor,n\neve,1\n"), "a.csv changed"),
        (replace_and_restore, "a.csv changed"),
        (lambda: Path("c.csv").write_text("actor,n\neve,1\n"), "added or removed"),
    ],
)
def test_a_change_between_the_hash_and_the_query_is_refused(loaded, monkeypatch, change, reason):
    steps, run_query = iter([lambda: None, change]), own_controls._run
    monkeypatch.setattr(own_controls, "_run", lambda *given: (next(steps)(), run_query(*given))[1])
    with pytest.raises(oag.InputError, match=reason):
        files_of(loaded, "from '*.csv'")
