-- The two tables that users query and that every feature starts from.
-- Reads: chain, run_verdicts.
-- Creates: events, runs.

-- events: each loaded event, damaged or not, with a typed column for each known field.
create or replace view events as
select run_id, sequence, type, {fields},
       status, signer, digest, previous_digest, decode(body) as body, file, line, id as record
from chain;

-- runs: each run's verdict, the fields of its first run.started event, and its first and last times.
create or replace table runs as
select run_id, verdict, trusted, outcome, workflow, tenant, actor, started_at, last_at, events,
       findings, sealed_at, writer_id, run_number, replay_of, policy_digest, registry,
       start_sequence, last_sequence, earliest_at, latest_at, is_dated, starts, imported_from, source
from run_verdicts
left join (
    select run_id, workflow, tenant, writer_id, run_number, nullif(replay_of, '') as replay_of,
           policy_digest, tools as registry, imported_from, count(*) over (partition by run_id) as starts
    from events where type = 'run.started'
    qualify row_number() over (partition by run_id order by sequence, record) = 1
) using (run_id)
join (
    select run_id, arg_min(actor, sequence) as actor, arg_min(timestamp, sequence) as started_at,
           arg_max(timestamp, sequence) as last_at, min(sequence) as start_sequence,
           max(sequence) as last_sequence, min(timestamp) as earliest_at,
           max(timestamp) as latest_at, count(timestamp) = count(*) as is_dated
    from events group by run_id
) using (run_id)
order by started_at, run_id;
