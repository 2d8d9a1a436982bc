-- The controls on mutations, which are actions that change something in the outside world.
-- Reads: events, executions, trusted_runs, disclosed_runs
-- Creates: nothing; each control is one query

-- control: idempotency_key_missing
-- objective: Each mutation carried one idempotency key through all its attempts.
-- population: Mutations that ran.
-- unit: action
select run_id, sequence, item, doubtful,
       coalesce(idempotency_key = first_key, false) or not mutates as passed,
       if(idempotency_key is null, 'idempotency keys', null) as assumes,
       'no policy says whether the tool mutates' as lacks,
       format('{} to carry {}', named(tool), coalesce('the idempotency key ' || first_key, 'an idempotency key')) as expected,
       format('it carried {}', named(idempotency_key)) as happened,
       [min(sequence) over (partition by item)] as evidence
from executions
where mutates is not false and (begins or idempotency_key is not null);

-- control: duplicate_effect
-- objective: No action, and no idempotency key across runs, took effect twice.
-- population: Actions that name an operation, and mutations that completed.
-- unit: action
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
            when not may_repeat then true end as passed,
       if(passed and operation_id is null, 'operation ids', null) as assumes,
       'a completion that may be a repeat has no `operation_id`' as lacks,
       format('{} to take effect once', named(tool)) as expected,
       case when operation_id <> first_operation
                then format('it made the operations {} and {}', first_operation, operation_id)
            when earlier.run not in (from disclosed_runs) then 'another run had used its idempotency key'
            when operation_id <> earlier.operation
                then format('its idempotency key made the operation {} in the run {}, and then {}',
                            earlier.operation, earlier.run, operation_id)
            else 'it completed twice without naming its operation' end as happened,
       [first_effect] as evidence
from compared;

-- control: outcome_unknown
-- objective: No run ended without knowing whether a mutation took effect.
-- population: Mutations that ran in closed runs.
-- unit: action
with attempts as (
    -- An attempt is `unanswered` if it failed with an unknown outcome, or has a start with no result.
    select run_id, item, any_value(tool) as tool, bool_or(mutates) as mutates,
           bool_or(doubtful) as doubtful, max(sequence) as last_sequence,
           bool_or(invalid_fields like '%outcome_unknown%') as is_unreadable,
           max(sequence) filter (type = 'tool.completed') as completed,
           coalesce(max(sequence) filter (type = 'tool.failed' and outcome_unknown),
                    if(2 * count_if(type = 'tool.started') > count(*) or arg_max(type, sequence) = 'tool.started',
                       max(sequence) filter (type = 'tool.started'), null)) as unanswered
    from executions where mutates is not false group by run_id, item, attempt
),
actions as (
    -- A completion settles the attempts before it. A later failure says nothing about them.
    select run_id, any_value(tool) as tool, bool_or(mutates) as mutates, bool_or(doubtful) as doubtful,
           max(last_sequence) as last_sequence, bool_or(is_unreadable) as is_unreadable,
           max(completed) is not null as is_completed,
           if(max(unanswered) < max(completed), null, max(unanswered)) as unsettled
    from attempts group by run_id, item
)
select run_id, coalesce(unsettled, last_sequence) as sequence, doubtful,
       case when unsettled is not null then not mutates
            when is_completed or is_unreadable is not true then true end as passed,
       if(is_completed, null, 'unknown outcomes') as assumes,
       if(unsettled is null, '`outcome_unknown` cannot be read',
          'no policy says whether the tool mutates') as lacks,
       format('to know whether {} took effect', named(tool)) as expected,
       'the run ended while the outcome of an attempt was still unknown' as happened,
       -- The row also belongs to the period in which the run ended, because an audit of the
       -- mutation's own period may have found the run still open.
       ending as closing_sequence
from actions
join (select run_id, last_sequence as ending from trusted_runs where outcome <> 'open') using (run_id);

-- control: mutation_in_replay
-- objective: A replay changed nothing: its mutations were served from the recording.
-- population: Actions in replays.
-- unit: action
select run_id, sequence, action_of(action_id, tool, input_digest) as item,
       coalesce(doubtful, false) as doubtful,
       ran.record is null or not mutates as passed, 'no policy says whether the tool mutates' as lacks,
       format('{} to be served from the recording', named(tool)) as expected,
       format('it really ran, in a replay of {}', original) as happened
from events join (select run_id, replay_of as original from trusted_runs where replay_of is not null)
    using (run_id)
left join (select record, doubtful, mutates from executions) ran using (record)
where is_execution(type);
