-- The tables that the controls read, beside events, trusted_runs, deliveries, people and the policy's.

create or replace macro named(value) as coalesce(value::text, 'none');
create or replace macro listed(names) as coalesce(nullif(array_to_string(names, ', '), ''), 'none');

-- As `closing_sequence`, for a row that bears on its whole run: it is in each period that the run is in.
create or replace macro any_period() as null::bigint;

-- Whether a person held one of the roles then: null if that turns on a timestamp that is absent.
create or replace macro held(spans, moment) as case
    when spans is null then false
    else list_bool_or([(s.not_before is null or moment >= s.not_before)
                   and (s.not_after is null or moment <= s.not_after) for s in spans])
end;

-- entitled: for each tool, who may call and who may approve it, and between which dates. An owner
-- needs no grant, but an owner who has grants may approve only while one of them is in force.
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

-- moves: each change of state and each completion, with the state that the run really was in.
create or replace table moves as
select run_id, sequence, type, transition, from_state, to_state, inputs, policy, run.workflow,
       if(row_number() over earlier = 1, initial, lag(to_state) over earlier) as state
from events join (select run_id, policy, workflow, initial from trusted_runs) run using (run_id)
where type in ('state.changed', 'run.completed')
window earlier as (partition by run_id order by sequence);

-- served: replay fixtures that match the original run. The original must have run that tool on
-- that input, and made the same operation if the fixture names one.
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
-- its attempt's `tool.started`. A replay's fixture that matches no original run is `doubtful`.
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

-- decisions: each approval or rejection.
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
vague as (
    select run_id, tool, input_digest, sequence from rejected
    where action_id is null and (tool is null or input_digest is null)
),
requests as (
    select run_id, action, min(sequence) as requested from approval_events semi join vague using (run_id)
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
    from ran join vague using (run_id) left join requests using (run_id, action)
    where coalesce(vague.tool = ran.tool, true) and coalesce(vague.input_digest = ran.input_digest, true)
)
select item, min(sequence) filter (is_sure) as surely, min(sequence) as possibly
from matched group by item;

-- grants: each approval with the flaws that it has in itself. Those of one action that differ only
-- in time are of one `kind`, and the last of a kind stands for all before it.
create or replace table grants as
with askers as (
    select distinct run_id, action, person, true as has_asked from action_events join people using (actor)
    where type in ('tool.proposed', 'approval.requested')
),
judged as (
    select given.*, given.person = run.person or has_asked is not null as own,
           run.policy is not null and not held(may_approve, timestamp) as unauthorized,
           keys.role <> 'approver' as signed_by_runtime,
           coalesce(personal_approval_keys, false) and signed_by_runtime as impersonal,
           coalesce(timestamp > expires_at, false) as late
    from (from decisions join people using (actor)) given
    left join askers using (run_id, action, person)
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

-- approval_checks: each execution of a gated action against the approvals that came before it.
-- With no policy, an action counts as gated if someone approved it.
-- One action id may be used for thousands of inputs, so an execution is not paired with every
-- approval of another input. Such approvals can only show flaws, and of those that have the same
-- flaws it is enough to pair the first two, and any that expires sooner than those before it.
create or replace table approval_checks as
with kinds as (
    select run_id, action, tool, input_digest, kind,
           row_number() over alike <= 2 or expires_at < min(expires_at) over (
               alike rows between unbounded preceding and 1 preceding
           ) as meets_any_input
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
    select ran.*, kind from ran join kinds using (run_id, action) where meets_any_input
    union all
    select ran.*, kind from ran join kinds using (run_id, action, tool, input_digest)
    where not meets_any_input
)
select ran.record, given.sequence as approval, given.actor as approver, given.person, given.tool,
       given.input_digest, expires_at, isfinite(expires_at) or expiry_is_unreadable as has_expiry,
       unauthorized, impersonal, given.own or given.person = ran.person as is_own,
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
    select record, count(distinct person) filter (valid) as sure,
           count(distinct person) filter (valid is not false) as approvers,
           list(approval) as approvals
    from approval_checks group by record
)
select record, run_id, sequence, item, doubtful, policy, tool, input_digest, began_at, gate, approvals,
       coalesce(approvers, 0) as approvers,
       case when sure >= coalesce(approvals_needed, 1) then true
            when approvers >= coalesce(approvals_needed, 1) then null else false end as approved
from executions left join counts using (record)
where approvals_needed > 0 or approvals is not null;

-- gated_approvals: each execution of a gated action beside each approval of it. An execution with no
-- approval has one row, which counts, as untestable, only if the run's source does not record
-- approvals.
create or replace view gated_approvals as
select gated.*, given.* exclude (record, tool, input_digest), given.tool as approved_tool,
       given.input_digest as approved_input, approval is not null as is_approved,
       if(is_approved, null, 'approvals') as assumes
from gated left join approval_checks given using (record);

-- An approval's flaw is a finding only if the action lacks enough valid approvals without it.
create or replace macro despite(flaw, approved) as
    case when approved or not flaw then true when flaw and not approved then false end;
