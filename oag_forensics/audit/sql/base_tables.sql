-- Builds the tables and macros that the controls share. Users' own controls may read them too, so
-- their names and columns must stay as they are.
-- Reads: events, action_events, all_action_events, approval_events, trusted_runs, people, keys,
--        options, policies, policy_tools, policy_grants
-- Creates: entitled, moves, served, executions, decisions, rejections, grants, approval_checks,
--          gated, gated_approvals

-- How far two honest clocks may differ. A time after `latest_credible_time` is in the future.
create or replace macro clock_allowance() as (select to_seconds(clock_allowance_seconds) from options);
create or replace macro latest_credible_time() as (select checked_at from options) + clock_allowance();

-- A value, or a list of names, as text for a message.
create or replace macro named(value) as coalesce(value::text, 'none');
create or replace macro listed(names) as coalesce(nullif(array_to_string(names, ', '), ''), 'none');

-- Use this as the `closing_sequence` of a row that concerns its whole run. The row then belongs to
-- every period that the run belongs to.
create or replace macro any_period() as null::bigint;

-- Whether a person held a role at that moment. `spans` lists the dates between which the policy
-- gives them the role. The answer is null if the dates matter and the moment is not recorded.
create or replace macro held(spans, moment) as case
    when spans is null then false
    else list_bool_or([(s.not_before is null or moment >= s.not_before)
                   and (s.not_after is null or moment <= s.not_after) for s in spans])
end;

-- The end of a message that says why `held` is false.
create or replace macro why_not_held(spans, moment) as coalesce(
    'their role ended at ' || utc(list_max([s.not_after for s in spans if s.not_after < moment])),
    'their role did not begin until '
        || utc(list_min([s.not_before for s in spans if s.not_before > moment])),
    'the policy gives them no such role'
);

-- entitled: for each tool, who may call and who may approve it, and between which dates. An owner
-- needs no role. But if the policy gives an owner roles, they may approve only while they hold one.
create or replace table entitled as
with granted as (
    select policy, tool, person_key, {not_before: not_before, not_after: not_after} as span,
           list_has_any(callers, roles) as calls,
           list_has_any(approvers, roles) or list_contains(owner_keys, person_key) as approves
    from policy_tools join policy_grants using (policy)
    union all
    select policy, tool, person_key, {not_before: null, not_after: null}, false, true
    from (select policy, tool, unnest(owner_keys) as person_key from policy_tools)
    anti join policy_grants using (policy, person_key)
)
select policy, tool, actor,
       list(span) filter (calls) as may_call, list(span) filter (approves) as may_approve
from granted join people using (person_key) group by all;

-- moves: each change of state and each completion. `state` is the state that the run was in before
-- it. That is worked out from the run's earlier events, and not taken from `from_state`.
create or replace table moves as
select run_id, sequence, type, transition, from_state, to_state, inputs, policy, run.workflow,
       if(row_number() over earlier = 1, initial, lag(to_state) over earlier) as state
from events join (select run_id, policy, workflow, initial from trusted_runs) run using (run_id)
where type in ('state.changed', 'run.completed')
window earlier as (partition by run_id order by sequence);

-- served: the events of a replay that were served from the recording (`fixture`) and so did not
-- really run. That claim is believed only if the original run ran the same tool on the same
-- input, and made the same operation if the fixture names one.
create or replace table served as
with replays as (select run_id, replay_of from trusted_runs where has_original),
involved as materialized (
    select record, run_id, tool, input_digest, operation_id, fixture from action_events
    where is_execution(type) and run_id in (select unnest([run_id, replay_of]) from replays)
),
originals as (
    select distinct run_id, tool, input_digest, unnest([operation_id, null]) as operation_id
    from involved
)
select record from involved copied join replays using (run_id)
semi join originals original on original.run_id = replay_of and original.tool = copied.tool
    and original.input_digest is not distinct from copied.input_digest
    and original.operation_id is not distinct from copied.operation_id
where fixture;

-- executions: the events at which an action really ran. A result event inherits missing fields from
-- its attempt's `tool.started`. A replay's fixture that matches no original run is `doubtful`,
-- because it may have run. `item` identifies the action, and `began_at` is when the attempt began.
create or replace table executions as
with ran as (
    select event.* exclude (signer, expires_at, reason, fixture),
           coalesce(fixture and replay_of is not null, false) as doubtful
    from all_action_events event join (select run_id, replay_of from trusted_runs) using (run_id)
    anti join served using (record)
    where is_execution(type)
),
last_moves as (
    select record, move.sequence, to_state from (select record, run_id, sequence from ran) event
    asof join (select run_id, sequence, to_state from moves where type = 'state.changed') move
        on move.run_id = event.run_id and move.sequence < event.sequence
)
select counted.* exclude (known_tool, beginning)
           replace (known_tool as tool, coalesce(input_digest, beginning.input) as input_digest,
                    coalesce(attempt, beginning.attempt, attempts) as attempt),
       beginning.moment as began_at, run.policy, workflow,
       if(move.sequence is null, initial, to_state) as state,
       gate, approvals_needed, callers,
       -- With no policy, only an event that names an effect shows that a tool mutates.
       if(run.policy is null and (operation_id is not null or outcome_unknown), true, mutates)
           as mutates
from with_attempts(ran) counted join trusted_runs run using (run_id)
left join last_moves move using (record)
left join policy_tools rule on rule.policy = run.policy and rule.tool = known_tool;

-- decisions: each approval, and each rejection by a person or by the runtime.
create or replace table decisions as
select * from approval_events where type <> 'approval.requested'
union all by name
select run_id, sequence, type, timestamp, action_id, action, tool, input_digest, reason
from action_events where type = 'tool.rejected';

-- rejections: for each action that ran, the first rejection that is `surely` about it, and the first
-- that is `possibly` about it. Where the rejection or the action has no action_id, they are matched
-- by tool and input. A rejection that also lacks the tool or the input is surely about a matching
-- action that was waiting for approval then, and possibly about any other matching action.
create or replace table rejections as
with rejected as (
    select run_id, sequence, action_id, action, tool, input_digest from decisions
    where type <> 'approval.granted'
),
ran as (
    select distinct run_id, item, action_id, action, tool, input_digest,
           min(sequence) over (partition by item) as first_ran
    from executions semi join rejected using (run_id)
),
unspecific as (
    select run_id, tool, input_digest, sequence from rejected
    where action_id is null and (tool is null or input_digest is null)
),
requests as (
    select run_id, action, min(sequence) as requested from approval_events semi join unspecific using (run_id)
    where type = 'approval.requested' group by all
),
matched as (
    select item, sequence, true as is_sure from ran join rejected using (run_id, action)
    union all
    select item, sequence, true
    from ran join (from rejected where action_id is null) using (run_id, tool, input_digest)
    union all
    select item, sequence, true
    from (from ran where action_id is null) join rejected using (run_id, tool, input_digest)
    union all
    select item, sequence, coalesce(sequence between requested and first_ran, false)
    from ran join unspecific using (run_id) left join requests using (run_id, action)
    where coalesce(unspecific.tool = ran.tool, true)
      and coalesce(unspecific.input_digest = ran.input_digest, true)
)
select item, min(sequence) filter (is_sure) as surely, min(sequence) as possibly
from matched group by item;

-- grants: each approval, with the flaws that do not depend on what ran. It may be the requester's
-- `own`, `unauthorized`, `impersonal` (not signed with a personal key that the policy requires), or
-- `late` (given after its own expiry). Repeats of an approval, which differ only in their time and
-- expiry, share a `kind`. `expires_at` is the latest expiry among the repeats so far, so an execution
-- needs to be checked against only the most recent repeat.
create or replace table grants as
with requesters as (
    select distinct run_id, action, person, true as is_requester from action_events join people using (actor)
    where type in ('tool.proposed', 'approval.requested')
),
judged as (
    select given.*, given.person = run.person or is_requester is not null as own,
           run.policy is not null and not held(may_approve, timestamp) as unauthorized,
           keys.role <> 'approver' as signed_by_runtime,
           coalesce(personal_approval_keys, false) and signed_by_runtime as impersonal,
           coalesce(timestamp > expires_at, false) as late
    from (from decisions join people using (actor)) given
    left join requesters using (run_id, action, person)
    join (select run_id, policy, person from trusted_runs join people using (actor)) run using (run_id)
    join keys on keys.name = signer
    left join policies using (policy)
    left join entitled on entitled.policy = run.policy and entitled.tool = given.tool
        and entitled.actor = given.actor
    where type = 'approval.granted'
)
select record, run_id, action, sequence, timestamp, actor, person, tool, input_digest, own,
       unauthorized, signed_by_runtime, impersonal, late, expiry_is_unreadable,
       first_value(record) over so_far as kind,
       max(coalesce(expires_at, 'infinity')) over so_far as expires_at
from judged
window so_far as (
    partition by run_id, action, person, tool, input_digest, own, unauthorized, impersonal, late,
                 expiry_is_unreadable
    order by sequence rows unbounded preceding
);

-- approval_checks: each execution of a gated action, checked against each approval before it. With
-- no policy, an action counts as gated if someone approved it. An approval is `valid` when it
-- matches the action, has not expired, comes from an authorised person other than the requester,
-- and is signed with a personal key if the policy requires one.
--
-- One action id may be used for thousands of inputs, and pairing every execution with every
-- approval would take quadratic time. An approval of a different input is never valid, so it only
-- matters for the flaws that it reveals. Each execution is therefore paired with the approvals of its
-- own input, and with a few from each group that has the same flaws: the first two (at least one of
-- which is for a different input), and any that expires sooner than those before it.
create or replace table approval_checks as
with kinds as (
    select run_id, action, tool, input_digest, kind,
           row_number() over alike <= 2 or expires_at < min(expires_at) over (
               alike rows between unbounded preceding and 1 preceding
           ) as pairs_with_any_input
    from grants where record = kind
    window alike as (
        partition by run_id, action, person, tool, own, unauthorized, impersonal, late,
                     expiry_is_unreadable
        order by sequence
    )
),
ran as (
    select record, run_id, action, sequence, person, tool, input_digest, began_at
    from executions join people using (actor)
    where approvals_needed > 0 or policy is null
),
pairs as (
    select ran.*, kind from ran join kinds using (run_id, action) where pairs_with_any_input
    union all
    select ran.*, kind from ran join kinds using (run_id, action, tool, input_digest)
    where not pairs_with_any_input
)
select ran.record, given.sequence as approval, given.actor as approver, given.person, given.tool,
       given.input_digest, given.timestamp as approved_at,
       expires_at, isfinite(expires_at) or expiry_is_unreadable as has_expiry,
       unauthorized, impersonal, given.own or given.person = ran.person as is_own,
       not coalesce(given.tool = ran.tool and given.input_digest = ran.input_digest, false)
           as mismatched,
       -- Whatever its own clock says, an attempt cannot have begun before its approval.
       case when late or began_at > expires_at then true
            when expiry_is_unreadable or (began_at is null and isfinite(expires_at)) then null
            else false end as expired,
       not (mismatched or expired or is_own or unauthorized or impersonal) as valid
from pairs ran asof join grants given on given.kind = ran.kind and given.sequence < ran.sequence;

-- gated: each execution of an action that needs approval. `approved` says whether it had enough
-- valid approvals, and is null if that depends on a timestamp that is missing.
create or replace table gated as
with counts as (
    select record, count(distinct person) filter (valid) as certain_approvers,
           count(distinct person) filter (valid is not false) as approvers,
           list(approval) as approvals
    from approval_checks group by record
)
select record, run_id, sequence, item, doubtful, policy, tool, input_digest, began_at, gate, approvals,
       coalesce(approvers, 0) as approvers,
       case when certain_approvers >= coalesce(approvals_needed, 1) then true
            when approvers >= coalesce(approvals_needed, 1) then null else false end as approved
from executions left join counts using (record)
where approvals_needed > 0 or approvals is not null;

-- gated_approvals: each execution of a gated action beside each approval of it. An execution with no
-- approval has one row. The controls leave that row out, unless the run's source does not record
-- approvals. In that case they count it as untestable.
create or replace view gated_approvals as
select gated.*, given.* exclude (record, tool, input_digest), given.tool as approved_tool,
       given.input_digest as approved_input, approval is not null as is_approved,
       if(is_approved, null, 'approvals') as assumes
from gated left join approval_checks given using (record);

-- The `passed` of a control that looks for one flaw in an approval. The flaw is an exception only if
-- the action does not have enough other, valid approvals.
create or replace macro despite(flaw, approved) as
    case when approved or not flaw then true when flaw and not approved then false end;
