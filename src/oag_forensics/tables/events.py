"""The `events` and `runs` tables: verified bodies read into typed columns."""

import json

from oag_forensics.database import Database, literal
from oag_forensics.ledger.events import FIELD_KINDS, MODELS, MONEY_PATTERN, Event, Kind

# Each reads the JSON value {0}, in RFC 8785 form, and gives null for one of another type.
# DuckDB's own casts would take "17" for 17.
_TEXT = """case when {0} ^@ '"' then {0} ->> '$' end"""
_IS_NUMBER = "left({0}, 1) between '-' and '9'"
_ALL_TEXT = "list_filter(json_type({0}, '$PATH'), lambda kind: kind <> 'VARCHAR') = []"
_READERS = {
    Kind.TEXT: _TEXT,
    Kind.VERSION: f"""case when {{0}} ^@ '"' or {_IS_NUMBER} then {{0}} ->> '$' end""",
    Kind.COUNT: "case when regexp_full_match({0}, '[0-9]+') then try_cast({0}::text as bigint) end",
    Kind.NUMBER: f"case when {_IS_NUMBER} then {{0}}::text::double end",
    Kind.MONEY: f"""case when regexp_full_match({{0}}, '"?{MONEY_PATTERN}"?')
        then try_cast(trim({{0}}, '"') as decimal(28, 12)) end""",
    Kind.FLAG: "case {0}::text when 'true' then true when 'false' then false end",
    Kind.TIME: f"as_time({_TEXT})",
    Kind.NAMES: f"""case when {{0}} ^@ '[' and {_ALL_TEXT.replace("PATH", "[*]")}
        then from_json({{0}}, '["text"]') end""",
    Kind.DIGESTS: f"""case when {{0}} ^@ '{{{{' and {_ALL_TEXT.replace("PATH", ".*")}
        then {{0}}::map(text, text) end""",
    Kind.ANY: "{0}",
}

_VIEWS = """
create or replace view events as from read_parquet({path}, hive_partitioning = false);

create or replace table runs as
select run_id, verdict, trusted, outcome, workflow, tenant, actor, started_at, last_at, events,
       findings, sealed_at, writer_id, run_number, replay_of, policy_digest, registry,
       start_sequence, last_sequence, imported_from
from run_verdicts
left join (
    select run_id, workflow, tenant, writer_id, run_number, nullif(replay_of, '') as replay_of,
           policy_digest, tools as registry, imported_from
    from events where type = 'run.started'
    qualify row_number() over (partition by run_id order by sequence, record) = 1
) using (run_id)
join (
    select run_id, arg_min(actor, sequence) as actor, arg_min(timestamp, sequence) as started_at,
           arg_max(timestamp, sequence) as last_at, min(sequence) as start_sequence,
           max(sequence) as last_sequence
    from events group by run_id
) using (run_id)
order by started_at, run_id;
"""


def create_events(database: Database) -> None:
    path = literal(database.scratch / "events.parquet")
    database.run(f"copy ({_typed_events()}) to {path} (compression uncompressed)")
    database.run(_VIEWS.format(path=path))


def _typed_events() -> str:
    shape = json.dumps(dict.fromkeys(FIELD_KINDS, "json"))
    columns = ", ".join(
        f'{_READERS[kind].format(f"written.{name}")} as "{name}"'
        for name, kind in FIELD_KINDS.items()
    )
    invalid = ", ".join(
        f"""case when written.{name} is not null and "{name}" is null and {_has_field(name)}
            then '{name}' end"""
        for name in FIELD_KINDS
    )
    return f"""
        with bodies as (
            select * exclude (timestamp, writer_id, run_number) replace (decode(body) as body),
                   from_json(decode(body), '{shape}') as written
            from chain
        ),
        typed as (select *, {columns} from bodies)
        select run_id, sequence, type, {", ".join(f'"{name}"' for name in FIELD_KINDS)},
               nullif(concat_ws(', ', {invalid}), '') as invalid_fields,
               status, signer, digest, previous_digest, body, file, line, id as record
        from typed
    """


def _has_field(name: str) -> str:
    """On other types the name is an unknown field, which may hold anything."""
    if name in Event.model_fields:
        return "true"
    types = (literal(kind) for kind, model in MODELS.items() if name in model.model_fields)
    return f"type in ({', '.join(types)})"
