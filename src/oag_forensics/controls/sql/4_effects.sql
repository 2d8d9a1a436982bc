-- control: idempotency_key_missing
-- objective: Each mutation carried one idempotency key through all its attempts.
-- population: Mutations that ran.
select run_id, sequence, item, doubtful,
       coalesce(idempotency_key = first_key, if(is_foreign, null, false)) or not mutates as passed,
       format('{} to carry {}', named(tool), coalesce('the key ' || first_key, 'a key')) as expected,
       format('it carried {}', named(idempotency_key)) as happened,
       [min(sequence) over (partition by item)] as evidence
from executions
where mutates is not false and (begins or idempotency_key is not null);

-- control: duplicate_effect
-- objective: No action, and no idempotency key across runs, took effect twice.
-- population: Actions that name an operation, and mutations that completed.
with effects as (
    select ran.* replace (coalesce(ran.tenant, run.tenant) as tenant,
                          coalesce(idempotency_key, first_key) as idempotency_key)
    from executions ran join trusted_runs run using (run_id)
    where operation_id is not null or (type = 'tool.completed' and mutates is not false)
),
compared as (
    select *, min(sequence) over (partition by item) as first_effect,
           first_value(if(operation_id is null, null, {operation: operation_id, run: run_id}) ignore nulls)
               over same_key as earlier,
           -- Actions that share a key are known to be one effect only if each names its operation.
           min(item) over same_key <> max(item) over same_key
               and bool_or(operation_id is null) over same_key as may_repeat
    from effects
    window same_key as (
        partition by tenant, tool, idempotency_key, if(idempotency_key is null or doubtful, item, null)
        order by timestamp, if(timestamp is null, run_id, null), sequence, run_id
        rows unbounded preceding
    )
)
select run_id, sequence, item, doubtful,
       case when operation_id <> first_operation or operation_id <> earlier.operation then false
            when completions > 1 and unnamed_completions > 0 then not mutates
            when may_repeat or (operation_id is null and is_foreign) then null
            else true end as passed,
       format('{} to take effect once', named(tool)) as expected,
       case when operation_id <> first_operation
                then format('it made the operations {} and {}', first_operation, operation_id)
            when earlier.run not in (from disclosed_runs) then 'another run had used its key'
            when operation_id <> earlier.operation
                then format('its key made {} in {}, and then {}', earlier.operation, earlier.run, operation_id)
            else 'it completed twice without naming its operation' end as happened,
       [first_effect] as evidence
from compared;

-- control: outcome_unknown
-- objective: No run ended without knowing whether a mutation took effect.
-- population: Mutations that ran in closed runs.
with actions as (
    select run_id, item, any_value(tool) as tool, bool_or(mutates) as mutates,
           bool_or(is_foreign or invalid_fields like '%outcome_unknown%') as is_unreadable,
           bool_or(doubtful) as doubtful, max(completions) > 0 as completed, max(sequence) as last_sequence,
           coalesce(min(sequence) filter (type = 'tool.failed' and outcome_unknown),
                    if(arg_max(type, sequence) = 'tool.started', max(sequence), null)) as unanswered
    from executions where mutates is not false group by run_id, item
)
select run_id, if(completed, last_sequence, coalesce(unanswered, last_sequence)) as sequence, doubtful,
       completed or (unanswered is null and if(is_unreadable, null, true)) or not mutates as passed,
       format('to know whether {} took effect', named(tool)) as expected,
       'the run ended with no answer' as happened,
       -- An audit of the mutation's own period may have found the run still open.
       ending as closing_sequence
from actions
join (select run_id, last_sequence as ending from trusted_runs where outcome <> 'open') using (run_id);

-- control: mutation_in_replay
-- objective: A replay changed nothing: its mutations were served from the recording.
-- population: Tool events in replays.
select run_id, sequence, action_of(action_id, tool, input_digest) as item,
       coalesce(doubtful, false) as doubtful,
       ran.record is null or not mutates as passed,
       format('{} to be served from the recording', named(tool)) as expected,
       format('it really ran, in a replay of {}', original) as happened
from events join (select run_id, replay_of as original from trusted_runs where replay_of is not null)
    using (run_id)
left join (select record, doubtful, mutates from executions) ran using (record)
where type in ('tool.started', 'tool.completed', 'tool.failed');
