"""Whatever `case.sql` runs, the evidence and the results stay as they were."""

from contextlib import suppress

import duckdb
import pytest

import oag_forensics as oag
from tests.forge import chain, run

UNAPPROVED = chain(
    "unapproved",
    [
        {"type": "run.started", "writer_id": "w", "run_number": 2},
        {"type": "tool.completed", "tool": "pay", "input_digest": "d", "operation_id": "op"},
        {"type": "run.completed"},
    ],
)


@pytest.fixture
def case(forge):
    (policy := forge.folder / "policy.toml").write_text(
        'tools.pay = { gate = "owner", owners = ["ana"] }'
    )
    return forge.load(run(1) + UNAPPROVED, policy=policy)


def assert_unharmed(case):
    assert "approval_missing" in set(case.audit().findings.code)
    assert sorted(case.runs.run_id) == ["r1", "unapproved"]
    assert (len(case.sql("from events")), len(case.sql("from runs"))) == (8, 2)


def test_a_change_to_the_evidence_is_refused(case):
    queries = [
        "create or replace table runs as from runs where false",
        "create temp view EVENTS as select 1",
        "create or replace table memory.main.runs as from runs where false",
        "create or replace view memory.chain as from parts where false",
        "create table memory.main.trusted_runs (run_id text)",
        "create schema memory.audit_1",
        "create sequence memory.main.numbers",
        "create or replace macro memory.main.as_time(text) as null",
        "delete from runs",
        "select 1; drop table runs",
        "explain analyze delete from runs",
        "explain /* é */ (analyze, format json) update runs set trusted = false",
        "explain analyze commit; create or replace table memory.runs as select 1",
        "explain analyze set enable_logging = true",
        "with gone as (delete from runs returning *) from gone",
        "create table mine as with gone as (delete from runs returning *) from gone",
        "from json_execute_serialized_sql('{}')",
    ]
    for query in queries:
        with pytest.raises(oag.InputError, match="only reads the evidence"):
            case.sql(query)
    assert_unharmed(case)


def test_no_file_is_written(case):
    queries = [
        "copy (select 1) to '{}'",
        "explain analyze copy (select 1) to '{}'",
        "with done as (COPY (select 1) to '{}') from done",
        "create table mine as with done as (copy (select 1) to '{}') from done",
        "copy (pivot events on type) to '{}'",
        "from enable_logging(storage = 'file', storage_path = '{}')",
        "from enable_profiling(format := 'json', save_location := '{}')",
    ]
    [part] = case._ledger.database.scratch.rglob("*.parquet")
    before = part.read_bytes()
    for query in queries:
        with pytest.raises((oag.InputError, duckdb.Error), match=r"COPY is refused|locked"):
            case.sql(query.format(part))
    assert_unharmed(case)
    assert part.read_bytes() == before


@pytest.mark.parametrize("kind", ["", "temp"])
def test_no_name_of_the_users_hides_a_table_or_a_function_from_the_audit(forge, case, kind):
    audited = forge.load(policy=case.inputs.policy)
    expected = audited.audit().findings
    names = "select distinct table_name as name from information_schema.tables"
    for name in audited.sql(names).name:  # also those that `case` has not built yet
        with suppress(oag.InputError):
            case.sql(f"create {kind} table {name} as select 1 as mine")
    for name in ("as_time", "decode", "count", "min", "sha256"):
        case.sql(f"create {kind} macro {name}(x) as null")
    assert case.audit().findings.equals(expected)
    assert case.runs.equals(audited.runs)


def test_the_users_own_tables_views_and_macros_last_between_queries(case, tmp_path):
    (people := tmp_path / "people.csv").write_text("actor,copy\ngus,support\n")
    case.sql("create table parts as from read_csv(?)", [str(people)])
    case.sql("""
        create macro shout(text) as upper(text);
        create view mine as select shout(copy) as team, type from events join parts using (actor);
    """)
    assert_unharmed(case)
    counts = case.sql("pivot mine on type using count(*) -- a copy")
    assert (counts.team[0], counts["run.started"][0], counts["note"][0]) == ("SUPPORT", 2, 3)
    assert case.sql("create temp table t as select 1 n; select n + ? as n from t", [1]).n[0] == 2
    assert len(case.sql("explain analyze from mine")) == 1


def test_a_query_that_fails_leaves_the_next_one_working(case):
    for query in ("from nothing", "select error('no') from events", "select from where"):
        with pytest.raises(duckdb.Error):
            case.sql(query)
    assert_unharmed(case)
