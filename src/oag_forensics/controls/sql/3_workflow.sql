-- control: unknown_workflow
-- objective: Each run belongs to a workflow of the policy.
-- population: Runs.
-- needs: policy
select run_id, start_sequence as sequence, initial is not null or if(workflow is null or is_foreign, null, false) as passed,
       'a workflow of the policy' as expected,
       format('the run says {}', workflow) as happened
from trusted_runs;

-- control: invalid_transition
-- objective: States changed only as the workflow allows, and runs completed in a final state.
-- population: Changes of state, and completions.
-- needs: policy
with wanted as (
    select run_id, sequence, unnest(done_when) as gate
    from moves join policy_states using (policy, workflow, state) where type = 'state.changed'
),
unmet as (
    select wanted.run_id, wanted.sequence, list(wanted.gate order by wanted.gate) as gates
    from wanted asof left join (
        select run_id, sequence, gate, type from events
        where type in ('validation.passed', 'validation.failed')
    ) verdict on verdict.run_id = wanted.run_id and verdict.gate = wanted.gate
        and verdict.sequence < wanted.sequence
    where verdict.type is distinct from 'validation.passed' group by all
),
judged as (
    select move.*, case
        when type = 'run.completed' then
            if(origin.final, null, format('it completed in {}, which is not final', move.state))
        when from_state <> move.state then format('it claims to leave {}', from_state)
        when not coalesce(if(transition is null, list_contains(map_values(origin.transitions), to_state),
                             origin.transitions[transition] = coalesce(to_state, origin.transitions[transition])),
                          transition is null and to_state is null)
            then format('there is no transition {} to {}', named(transition), named(to_state))
        when not list_has_all(coalesce(map_keys(inputs), []), target.needs)
            then format('{} needs the inputs {}', to_state, listed(target.needs))
        when unmet.gates is not null then format('{} had not passed', listed(unmet.gates))
    end as problem
    from moves move
    left join policy_states origin using (policy, workflow, state)
    left join policy_states target on target.policy = move.policy
        and target.workflow = move.workflow and target.state = move.to_state
    left join unmet using (run_id, sequence)
)
select run_id, sequence,
       case when initial is null or state is null then null
            when problem is not null then false
            when type = 'run.completed' or to_state is not null then true end as passed,
       format('a step that the workflow allows from {}', state) as expected, problem as happened
from judged join (select run_id, initial from trusted_runs) using (run_id);

-- control: limit_exceeded
-- objective: Each run kept to its limits on tool calls, attempts and time.
-- population: Actions that ran and runs, where the workflow has such a limit.
-- needs: policy
with numbered as (
    select item, row_number() over (partition by run_id order by sequence) as call_number
    from executions where attempts = 1 and begins
),
timed as (
    select run_id, max(sequence) as last_timed, count(timestamp) = count(*) as is_dated,
           min(sequence) filter (epoch(timestamp) - epoch(earliest_at) > max_seconds) as late
    from events join (select run_id, earliest_at, max_seconds from trusted_runs
                      where initial is null or max_seconds is not null) using (run_id)
    where type not in ('run.failed', 'run.abandoned') group by run_id
)
select run_id, sequence, item, doubtful,
       case when initial is null then null
            when call_number > max_tool_calls or greatest(attempts, attempt) > max_attempts then false
            -- A trace may show each retry as a call of its own.
            when not (executions.is_foreign and max_attempts is not null) then true end as passed,
       if(call_number > max_tool_calls, format('at most {} tool calls', max_tool_calls),
          format('at most {} attempts', max_attempts)) as expected,
       if(call_number > max_tool_calls, format('{} was call {}', named(tool), call_number),
          format('{} reached attempt {}', named(tool), greatest(attempts, attempt))) as happened
from executions join numbered using (item) join trusted_runs using (run_id)
where initial is null or max_tool_calls is not null or max_attempts is not null
union all
select run_id, coalesce(late, last_timed), -1, false,
       case when late is not null then false when is_dated and initial is not null then true end,
       format('the run to last at most {:.10g} s', max_seconds),
       format('it started at {} and went on past that', utc(earliest_at))
from timed join trusted_runs using (run_id);

-- control: gate_bypassed
-- objective: Each artifact passed its gates, on that very digest, before it was delivered.
-- population: Deliveries.
-- The outcome of an imported run was supplied at import, and shows nothing about its gates.
select run_id, sequence, if(is_foreign and artifact_type = 'outcome' and accepted, null, accepted) as passed,
       format('the {} to pass its gates before delivery', coalesce(artifact_type, 'artifact')) as expected,
       problem as happened, verdicts as evidence
from deliveries;
