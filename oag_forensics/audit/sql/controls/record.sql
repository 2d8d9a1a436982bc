-- The controls on the ledger itself. They look for credentials, for events that are out of order,
-- and for events or fields that the other controls cannot read.
-- Reads: events, trusted_runs, credentials, unknown_types
-- Creates: nothing; each control is one query

-- control: secret_in_ledger
-- objective: No field holds what looks like a credential.
-- population: Events, searched for the known shapes and names of credentials.
select run_id, sequence, places is null as passed,
       'no credential in the ledger' as expected, 'there seems to be ' || places as happened
from events left join (select record, places from credentials) using (record);

-- control: event_after_end
-- objective: Nothing was recorded after a run ended.
-- population: Runs with an ending.
-- unit: run
with endings as (
    select run_id, min(sequence) as ending from events
    where is_ending(type) group by run_id
)
select run_id, least(ending + 1, last_sequence) as sequence, ending = last_sequence as passed,
       if(passed, 'the order of events', null) as assumes,
       format('nothing after the ending at event {}', ending) as expected,
       format('the run goes on to event {}', last_sequence) as happened, [ending] as evidence
from endings join trusted_runs using (run_id);

-- control: time_out_of_order
-- objective: No event is dated more than five minutes before an earlier event of its run.
-- population: Runs.
-- unit: run
with dated as (select run_id, sequence, timestamp from events),
-- Sorting every event is slow. Only two kinds of run need it: those with an event that is dated
-- earlier than its predecessor, and those with undated events, which could hide such a pair.
suspects as (
    select run_id from trusted_runs where not is_dated
    union
    select event.run_id from dated event
    join dated before on before.run_id = event.run_id and before.sequence = event.sequence - 1
    where event.timestamp < before.timestamp
),
compared as (
    select *, max({timestamp: timestamp, sequence: sequence})
                  over (partition by run_id order by sequence rows unbounded preceding) as latest
    from dated semi join suspects using (run_id) where timestamp is not null
),
jumps as (
    from compared where epoch(latest.timestamp) - epoch(timestamp) > epoch(clock_allowance())
)
select run_id, coalesce(jump.sequence, last_sequence) as sequence, 0 as item,
       if(jump.sequence is null, any_period(), start_sequence) as closing_sequence,
       case when jump.sequence is not null then false
            when is_dated and latest_at <= latest_credible_time() then true end as passed,
       'the order of events' as assumes,
       if(is_dated, 'an event is dated in the future', 'an event has no `timestamp`') as lacks,
       'the times to follow the order of the events' as expected,
       format('event {} is dated {}, but the earlier event {} is dated {}',
              jump.sequence, utc(jump.timestamp), latest.sequence, utc(latest.timestamp)) as happened,
       [latest.sequence] as evidence
from trusted_runs left join jumps jump using (run_id);

-- control: invalid_field
-- objective: Each known field has the right type, so that the other controls can read it.
-- population: Events.
select run_id, sequence, invalid_fields is null as passed,
       'fields of the right type' as expected, invalid_fields || ' cannot be read' as happened
from events;

-- control: unknown_event_type
-- objective: No action is recorded under a type of event that the controls do not read.
-- population: Events of types that the ledger format does not define.
-- unit: event
select run_id, sequence, any_period() as closing_sequence,
       if(coalesce(body ->> '$.tool', body ->> '$.operation_id', action_id, artifact_digest) is null
          and not is_misspelling
          and not regexp_matches(type, '(?i)^\s*(tool|approval|validation|artifact|state)s?[^a-z]'),
          true, null) as passed,
       format('the type {} seems to record an action, but no control reads it', type) as lacks
from events join unknown_types using (type);

-- control: policy_not_supplied
-- objective: Each run was tested against the policy that it ran under.
-- population: Runs that name their policy, or all runs if no policy was given.
-- unit: run
select run_id, start_sequence as sequence, any_period() as closing_sequence,
       if(policy is null or names_other_policy, null, true) as passed,
       if(policy is null, 'no policy was given',
          format('the policy {} was not supplied, so the last policy given was used instead', policy_digest))
           as lacks
from trusted_runs where policy is null or policy_digest is not null;
