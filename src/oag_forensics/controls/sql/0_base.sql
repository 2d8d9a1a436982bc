-- The tables that the rules read, beside events, trusted_runs, deliveries and the policy's.

create or replace macro named(value) as coalesce(value::text, 'none');
create or replace macro listed(names) as coalesce(nullif(array_to_string(names, ', '), ''), 'none');

-- Whether a person held one of the roles then: null if that turns on a timestamp that is absent.
create or replace macro held(spans, moment) as case
    when spans is null then false
    else list_bool_or([(s.not_before is null or moment >= s.not_before)
                   and (s.not_after is null or moment <= s.not_after) for s in spans])
end;

-- entitled: for each tool, who may call and who may approve it, and between which dates.
create or replace table entitled as
with granted as (
    select policy, tool, actor, {not_before: not_before, not_after: not_after} as span,
           list_contains(callers, role) as calls, list_contains(approvers, role) as approves
    from policy_tools join policy_roles using (policy)
)
select policy, tool, actor,
       list(span) filter (calls) as may_call, list(span) filter (approves) as may_approve
from granted group by all;

-- moves: each change of state and each completion, with the state that the run really was in.
create or replace table moves as
select run_id, sequence, type, transition, from_state, to_state, map_keys(inputs) as inputs,
       policy, run.workflow,
       if(row_number() over earlier = 1, initial, lag(to_state) over earlier) as state,
       lead(sequence) over earlier as next_sequence
from events join (select run_id, policy, workflow, initial from trusted_runs) run using (run_id)
where type in ('state.changed', 'run.completed')
window earlier as (partition by run_id order by sequence);

-- executions: the events at which an action ran. A result begins an attempt if no start is open;
-- otherwise it takes from that start what it leaves out. A fixture is excused only in a replay,
-- and is `doubtful` there if the original is not in the ledger.
create or replace table executions as
with ran as (
    select event.*, run.policy, run.workflow, run.initial,
           coalesce(fixture and replay_of is not null, false) as doubtful
    from action_events event join trusted_runs run using (run_id)
    where type in ('tool.started', 'tool.completed', 'tool.failed')
      and not coalesce(fixture and has_original, false)
),
counted as (
    select * replace (last_value(tool ignore nulls) over so_far as tool,
                      last_value(input_digest ignore nulls) over so_far as input_digest),
           first_value(record) over so_far as item,
           count_if(type = 'tool.started') over so_far::bigint as starts,
           row_number() over so_far - starts as results,
           type = 'tool.started'
               or (results > starts and lag(type) over so_far is distinct from 'tool.started')
               as begins,
           last_value(if(type = 'tool.started', timestamp, null) ignore nulls) over so_far
               as started_at,
           first_value(idempotency_key ignore nulls) over so_far as first_key,
           first_value(operation_id ignore nulls) over so_far as first_operation,
           count_if(type = 'tool.completed') over so_far::bigint as completions,
           count_if(type = 'tool.completed' and operation_id is null) over so_far::bigint
               as unnamed_completions
    from ran
    window so_far as (partition by run_id, action order by sequence rows unbounded preceding)
)
select counted.* exclude (started_at, initial, signer, expires_at, reason, fixture),
       if(begins, timestamp, started_at) as began_at,
       if(move.sequence is null, initial, move.to_state) as state,
       gate, approvals_needed, callers,
       -- With no policy, only an event that names an effect shows that a tool mutates.
       if(policy is null and (operation_id is not null or outcome_unknown), true, mutates) as mutates
from counted
asof left join (select run_id, sequence, to_state from moves where type = 'state.changed') move
    on move.run_id = counted.run_id and move.sequence < counted.sequence
left join policy_tools using (policy, tool);

-- decisions: each approval or rejection, with those who had proposed or requested the action.
create or replace table decisions as
with askers as (
    select run_id, action, list(distinct actor) as askers from action_events
    where type in ('tool.proposed', 'approval.requested') group by all
)
select * from (
    select * from approval_events where type <> 'approval.requested'
    union all by name
    select run_id, sequence, type, timestamp, action, tool, reason from action_events
    where type = 'tool.rejected'
) left join askers using (run_id, action);

-- approval_checks: each execution of a gated action against each approval that came before it.
-- With no policy, an action counts as gated if someone approved it.
create or replace table approval_checks as
select ran.record, given.sequence as approval, given.actor as approver, given.tool, given.input_digest,
       given.expires_at,
       not coalesce(given.tool = ran.tool and given.input_digest = ran.input_digest, false)
           as mismatched,
       given.expires_at is not null and ran.began_at > given.expires_at as expired,
       given.actor in (run.actor, ran.actor) or coalesce(list_contains(askers, given.actor), false)
           as own,
       ran.policy is not null and not list_contains(rule.owners, given.actor)
           and not held(may_approve, given.timestamp) as unauthorized,
       coalesce(personal_approval_keys, false) and keys.role <> 'approver' as impersonal,
       not (mismatched or expired or own or unauthorized or impersonal) as valid
from executions ran
join decisions given on given.run_id = ran.run_id and given.action = ran.action
    and given.sequence < ran.sequence and given.type = 'approval.granted'
join trusted_runs run on run.run_id = ran.run_id
join keys on keys.name = given.signer
left join policies on policies.policy = ran.policy
left join policy_tools rule on rule.policy = ran.policy and rule.tool = ran.tool
left join entitled on entitled.policy = ran.policy and entitled.tool = ran.tool
    and entitled.actor = given.actor
where ran.approvals_needed > 0 or ran.policy is null;

-- gated: each execution of a gated action. `approved` is null if it turns on an absent timestamp.
create or replace table gated as
with counts as (
    select record, count(distinct approver) filter (valid) as sure,
           count(distinct approver) filter (valid is not false) as approvers,
           list(approval) as approvals
    from approval_checks group by record
)
select record, run_id, sequence, item, doubtful, tool, input_digest, began_at, gate, approvals,
       coalesce(approvers, 0) as approvers,
       case when sure >= coalesce(approvals_needed, 1) then true
            when approvers >= coalesce(approvals_needed, 1) then null else false end as approved
from executions left join counts using (record)
where approvals_needed > 0 or approvals is not null;

-- An approval's flaw is a finding only if the action lacks enough valid approvals without it.
create or replace macro despite(flaw, approved) as
    case when approved or not flaw then true when flaw and not approved then false end;
