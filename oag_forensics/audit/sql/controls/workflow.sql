-- The controls on a workflow's states, limits and delivery gates.
-- Reads: events, trusted_runs, moves, executions, deliveries, policy_states, policy_artifacts
-- Creates: nothing; each control is one query

-- control: unknown_workflow
-- objective: Each run belongs to a workflow of the policy.
-- population: Runs.
-- unit: run
-- needs: policy
select run_id, start_sequence as sequence, any_period() as closing_sequence,
       case when workflow is not null and initial is null then false
            when workflow is not null and starts = 1 then true end as passed,
       if(passed, null, 'workflows') as assumes,
       if(workflow is null, 'no `workflow` is named', 'a second `run.started` may name another workflow')
           as lacks,
       'a workflow of the policy' as expected,
       format('the run names {}, which the policy does not define', workflow) as happened
from trusted_runs;

-- control: invalid_transition
-- objective: States changed only as the workflow allows, and runs completed in a final state whose gates had passed.
-- population: Changes of state, and completions.
-- unit: step
-- needs: policy
with required as (
    select run_id, sequence, unnest(done_when) as gate
    from moves join policy_states using (policy, workflow, state)
),
unmet as (
    select required.run_id, required.sequence, list(required.gate order by required.gate) as gates
    from required asof left join (
        select run_id, sequence, gate, type from events
        where type in ('validation.passed', 'validation.failed')
    ) verdict on verdict.run_id = required.run_id and verdict.gate = required.gate
        and verdict.sequence < required.sequence
    where verdict.type is distinct from 'validation.passed' group by all
),
judged as (
    select move.*, case
        when type = 'run.completed' and not coalesce(origin.final, false)
            then format('it completed in {}, which is not final', move.state)
        when type = 'run.completed'
            then 'it completed although ' || array_to_string(unmet.gates, ', ') || ' had not passed'
        when from_state <> move.state then format('the event says that the run left {} instead', from_state)
        when not coalesce(if(transition is null, list_contains(map_values(origin.transitions), to_state),
                             origin.transitions[transition] = coalesce(to_state, origin.transitions[transition])),
                          transition is null and to_state is null)
            then format('there is no transition {} to {}', named(transition), named(to_state))
        when not list_has_all(coalesce(map_keys(inputs), []), target.needs)
            then format('{} needs the inputs {}', to_state, listed(target.needs))
        when unmet.gates is not null then format('the run left it before these gates passed: {}', listed(unmet.gates))
    end as problem
    from moves move
    left join policy_states origin using (policy, workflow, state)
    left join policy_states target on target.policy = move.policy
        and target.workflow = move.workflow and target.state = move.to_state
    left join unmet using (run_id, sequence)
)
select run_id, sequence, true as applies, 'states' as assumes,
       case when initial is null or state is null then null
            when problem is not null then false
            when type = 'run.completed' or to_state is not null then true end as passed,
       if(initial is null, 'the run names no workflow of the policy',
          'a change of state has no `to_state`') as lacks,
       format('a step that the workflow allows from {}', coalesce(state, 'its state')) as expected,
       problem as happened
from judged join (select run_id, initial from trusted_runs) using (run_id)
union all by name
-- A run with no steps is untestable if its source does not record states.
select run_id, last_sequence as sequence, false as applies, 'states' as assumes
from trusted_runs anti join moves using (run_id);

-- control: limit_exceeded
-- objective: Each run kept to its limits on tool calls, attempts and time.
-- population: Actions that ran and runs, where the workflow has such a limit.
-- needs: policy
with numbered as (
    select item, row_number() over (partition by run_id order by sequence) as call_number
    from executions where record = item
),
clocks as (
    -- Setting the clock back must not lengthen a run, and postdating its start must not shorten it.
    select run_id, max_seconds, initial, last_sequence, is_dated, latest_at,
           coalesce(least(started_at, earliest_at + clock_allowance()), earliest_at) as began_at
    from trusted_runs where initial is null or max_seconds is not null
),
overdue as (
    select run_id, min(sequence) as late
    from events join (from clocks where epoch(latest_at) - epoch(began_at) > max_seconds) using (run_id)
    where epoch(timestamp) - epoch(began_at) > max_seconds
      and type not in ('run.failed', 'run.abandoned', 'model.failed')
    group by run_id
)
select run_id, sequence, item, doubtful,
       if(initial is null, null,
          not coalesce(call_number > max_tool_calls or attempt_reached > max_attempts, false)) as passed,
       if(passed and max_attempts is not null, 'retries', null) as assumes,
       'the run names no workflow of the policy' as lacks,
       case when call_number > max_tool_calls then format('at most {} tool calls', max_tool_calls)
            when not passed then format('at most {} attempts', max_attempts)
            else format('{} to keep to the limits', named(tool)) end as expected,
       if(call_number > max_tool_calls, format('{} was call number {}', named(tool), call_number),
          format('{} reached attempt {}', named(tool), attempt_reached)) as happened
from executions join numbered using (item) join trusted_runs using (run_id)
where initial is null or max_tool_calls is not null or max_attempts is not null
union all by name
-- Each run's time limit is one more item.
select run_id, coalesce(late, last_sequence) as sequence, -1 as item,
       case when late is not null then false when is_dated and initial is not null then true end
           as passed,
       if(initial is null, 'the run names no workflow of the policy', 'a `timestamp` is missing')
           as lacks,
       format('the run to last at most {:.10g} seconds', max_seconds) as expected,
       format('it started at {} and was still going after that limit', utc(began_at)) as happened
from clocks left join overdue using (run_id);

-- control: gate_bypassed
-- objective: Each artifact passed its gates before delivery, and was not changed in between.
-- population: Deliveries.
with failures_without_digest as (
    select run_id, sequence as failed_at from events
    where type = 'validation.failed' and coalesce(artifact_digest, '') = ''
)
select run_id, sequence, true as applies,
       if(accepted and (policy is null or failed_at > list_min(verdicts)), null, accepted) as passed,
       if(policy is null, 'no policy says which gates are required',
          'a gate failed later without naming its `artifact_digest`') as lacks,
       format('the {} to pass its gates before delivery', coalesce(artifact_type, 'artifact')) as expected,
       problem as happened, verdicts as evidence
from (
    select delivery.*, failed_at from deliveries delivery
    asof left join failures_without_digest failure
        on failure.run_id = delivery.run_id and failed_at < sequence
)
where not (is_grade and accepted)
union all by name
-- A run is untestable if its source does not record deliveries.
select run_id, last_sequence as sequence, false as applies, 'deliveries' as assumes
from trusted_runs where policy is null or policy in (select policy from policy_artifacts);
