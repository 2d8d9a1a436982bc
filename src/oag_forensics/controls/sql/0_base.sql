-- A run `is_foreign` if it came from traces or receipts, which record no approvals or states.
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
select run_id, sequence, type, transition, from_state, to_state, inputs,
       policy, run.workflow,
       if(row_number() over earlier = 1, initial, lag(to_state) over earlier) as state
from events join (select run_id, policy, workflow, if(is_foreign, null, initial) as initial from trusted_runs) run using (run_id)
where type in ('state.changed', 'run.completed')
window earlier as (partition by run_id order by sequence);

-- executions: the events at which an action ran. A result begins an attempt if no start is open or
-- it has a higher number; otherwise it takes from that start what it leaves out. A fixture is
-- excused only in a replay, and is `doubtful` there if the original is not in the ledger.
create or replace table executions as
with ran as (
    select event.* exclude (signer, expires_at, reason, action_id, fixture),
           coalesce(fixture and replay_of is not null, false) as doubtful
    from action_events event join trusted_runs using (run_id)
    where type in ('tool.started', 'tool.completed', 'tool.failed')
      and not coalesce(fixture and has_original, false)
),
marked as (
    select *, first_value(record) over so_far as item,
           type = 'tool.started' or coalesce(attempt > lag(attempt) over so_far, false)
              or (2 * count_if(type = 'tool.started') over so_far < row_number() over so_far
                  and lag(type) over so_far is distinct from 'tool.started') as begins
    from ran
    window so_far as (partition by run_id, action order by sequence rows unbounded preceding)
),
counted as (
    select *, count_if(begins) over so_far::bigint as attempts,
           last_value(tool ignore nulls) over so_far as known_tool,
           last_value(if(begins, {moment: timestamp, input: input_digest}, null) ignore nulls)
               over so_far as beginning,
           first_value(idempotency_key ignore nulls) over so_far as first_key,
           first_value(operation_id ignore nulls) over so_far as first_operation,
           count_if(type = 'tool.completed') over so_far::bigint as completions,
           count_if(type = 'tool.completed' and operation_id is null) over so_far::bigint
               as unnamed_completions
    from marked
    window so_far as (partition by item order by sequence rows unbounded preceding)
),
last_moves as (
    select record, move.sequence, to_state from (select record, run_id, sequence from ran) event
    asof join (select run_id, sequence, to_state from moves where type = 'state.changed') move
        on move.run_id = event.run_id and move.sequence < event.sequence
)
select counted.* exclude (known_tool, beginning)
           replace (known_tool as tool, coalesce(input_digest, beginning.input) as input_digest),
       beginning.moment as began_at, run.policy, workflow, is_foreign,
       case when is_foreign then null when move.sequence is null then initial else to_state end
           as state,
       gate, approvals_needed, callers,
       -- With no policy, only an event that names an effect shows that a tool mutates.
       if(run.policy is null and (operation_id is not null or outcome_unknown), true, mutates)
           as mutates
from counted join trusted_runs run using (run_id) left join last_moves move using (record)
left join policy_tools rule on rule.policy = run.policy and rule.tool = known_tool;

-- decisions: each approval or rejection.
create or replace table decisions as
select * from approval_events where type <> 'approval.requested'
union all by name
select run_id, sequence, type, timestamp, action, tool, reason from action_events
where type = 'tool.rejected';

-- grants: each approval with the flaws that it has in itself. Those of one action that differ only
-- in time are of one `kind`, and the last of a kind stands for all before it.
create or replace table grants as
with askers as (
    select distinct run_id, action, actor, true as has_asked from action_events
    where type in ('tool.proposed', 'approval.requested')
),
judged as (
    select given.*, given.actor = run.actor or has_asked is not null as own,
           run.policy is not null and not coalesce(list_contains(owners, given.actor), false)
               and not held(may_approve, timestamp) as unauthorized,
           coalesce(personal_approval_keys, false) and keys.role <> 'approver' as impersonal,
           coalesce(timestamp > expires_at, false) as late
    from decisions given left join askers using (run_id, action, actor)
    join trusted_runs run using (run_id) join keys on keys.name = signer
    left join policies using (policy)
    left join policy_tools using (policy, tool)
    left join entitled on entitled.policy = run.policy and entitled.tool = given.tool
        and entitled.actor = given.actor
    where type = 'approval.granted'
)
select record, run_id, action, sequence, timestamp, actor, tool, input_digest, own, unauthorized,
       impersonal, late, expiry_is_unreadable, first_value(record) over so_far as kind,
       max(coalesce(expires_at, 'infinity')) over so_far as expires_at
from judged
window so_far as (
    partition by run_id, action, actor, tool, input_digest, own, unauthorized, impersonal, late,
                 expiry_is_unreadable
    order by sequence rows unbounded preceding
);

-- approval_checks: each execution of a gated action against the approvals that came before it.
-- With no policy, an action counts as gated if someone approved it.
-- An approval of another input can only show flaws. Of the kinds that differ in nothing else, the
-- first two show them all, with any that expires sooner than those before it. So an action id that
-- is used for many inputs does not meet every approval.
create or replace table approval_checks as
with kinds as (
    select run_id, action, tool, input_digest, kind,
           row_number() over alike <= 2 or expires_at < min(expires_at) over (
               alike rows between unbounded preceding and 1 preceding
           ) as meets_any_input
    from grants where record = kind
    window alike as (
        partition by run_id, action, actor, tool, own, unauthorized, impersonal, late,
                     expiry_is_unreadable
        order by sequence
    )
),
ran as (
    select record, run_id, action, sequence, actor, tool, input_digest, began_at from executions
    where approvals_needed > 0 or policy is null
),
pairs as (
    select ran.*, kind from ran join kinds using (run_id, action) where meets_any_input
    union all
    select ran.*, kind from ran join kinds using (run_id, action, tool, input_digest)
    where not meets_any_input
)
select ran.record, given.sequence as approval, given.actor as approver, given.tool, given.input_digest,
       expires_at, unauthorized, impersonal, given.own or given.actor = ran.actor as is_own,
       not coalesce(given.tool = ran.tool and given.input_digest = ran.input_digest, false)
           as mismatched,
       -- Whatever its own clock says, an attempt cannot have begun before its approval.
       case when late or began_at > expires_at then true
            when expiry_is_unreadable or (began_at is null and isfinite(expires_at)) then null
            else false end as expired,
       not (mismatched or expired or is_own or unauthorized or impersonal) as valid
from pairs ran asof join grants given on given.kind = ran.kind and given.sequence < ran.sequence;

-- gated: each execution of a gated action. `approved` is null if it turns on an absent timestamp.
create or replace table gated as
with counts as (
    select record, count(distinct approver) filter (valid) as sure,
           count(distinct approver) filter (valid is not false) as approvers,
           list(approval) as approvals
    from approval_checks group by record
)
select record, run_id, sequence, item, doubtful, is_foreign, tool, input_digest, began_at, gate, approvals,
       coalesce(approvers, 0) as approvers,
       case when sure >= coalesce(approvals_needed, 1) then true
            when approvers >= coalesce(approvals_needed, 1) then null else false end as approved
from executions left join counts using (record)
where approvals_needed > 0 or approvals is not null;

-- An approval's flaw is a finding only if the action lacks enough valid approvals without it.
create or replace macro despite(flaw, approved) as
    case when approved or not flaw then true when flaw and not approved then false end;
