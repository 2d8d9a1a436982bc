-- The facts about trusted runs that the audit and the metrics share.
-- Reads: runs, events, all_action_events, policies, policy_workflows, policy_artifacts.
-- Creates: trusted_runs, deliveries, action_events, approval_events.

-- trusted_runs: runs that are not broken and whose keys are known. A run gets the policy that it
-- names, or the last policy given if that one was not supplied, and the limits for its workflow.
create or replace table trusted_runs as
with chosen as (
    select runs.*,
           coalesce(named.policy, (select max(policy) from policies)) as policy,
           policy_digest is not null and named.policy is null as names_other_policy
    from runs
    left join (select digest, max(policy) as policy from policies group by digest) named
        on named.digest = runs.policy_digest
    where trusted
)
select chosen.*, limits.* exclude (policy, workflow),
       coalesce(replay_of in (select run_id from runs where replay_of is null), false)
           as has_original
from chosen left join policy_workflows limits using (policy, workflow);

-- deliveries: each artifact.delivered, and whether it was accepted. It is accepted if at least one
-- gate ran on that exact artifact, every gate that the policy requires ran, and each gate passed
-- the last time that it ran.
create or replace table deliveries as
with delivered as (
    -- The importer records a trace's grade as a delivered `outcome`. No policy has gates for it.
    select record, run_id, sequence, artifact_type, artifact_digest,
           coalesce(artifact_type = 'outcome' and not records(source, 'deliveries'), false) as is_grade,
           if(is_grade, null, policy) as policy
    from events join (select run_id, policy, source from trusted_runs) using (run_id)
    where type = 'artifact.delivered'
),
judged as (
    select run_id, artifact_digest, gate, sequence, type = 'validation.passed' as passed from events
    where type in ('validation.passed', 'validation.failed') and artifact_digest <> ''
),
latest as (
    select record, verdict.gate, verdict.sequence, passed
    from (from delivered join (select distinct run_id, artifact_digest, gate from judged)
          using (run_id, artifact_digest)) wanted
    asof join judged verdict on verdict.run_id = wanted.run_id
        and verdict.artifact_digest = wanted.artifact_digest
        and verdict.gate is not distinct from wanted.gate and verdict.sequence < wanted.sequence
),
gathered as (
    select record, list(sequence) as verdicts, list(gate) as gates_run,
           list(coalesce(gate, 'unnamed')) filter (not passed) as gates_failed
    from latest group by record
)
select delivered.*, verdicts,
       case when gates_failed is not null
                then 'it had failed ' || array_to_string(list_sort(gates_failed), ', ')
            when gates_run is null then 'no gate had run on it'
            when policy is not null and required.gates is null
                then 'the policy does not know its type'
            when not list_has_all(gates_run, required.gates)
                then 'it had not been through ' || array_to_string(
                    [g for g in required.gates if not list_contains(gates_run, g)], ', ')
       end as problem,
       problem is null as accepted
from delivered left join gathered using (record)
left join policy_artifacts required using (policy, artifact_type);

-- action_events: the tool and approval events of trusted runs.
create or replace view action_events as
from all_action_events anti join (select run_id from runs where not trusted) using (run_id);

-- approval_events: each request and decision. A decision answers the latest request before it.
create or replace table approval_events as
with paired as (
    select record, run_id, sequence, type, timestamp, actor, signer, action_id, action, tool,
           input_digest, reason, expires_at,
           coalesce(invalid_fields like '%expires_at%', false) as expiry_is_unreadable,
           last_value(if(type = 'approval.requested',
                         {tool: tool, made_at: timestamp, expires_at: expires_at,
                          unreadable: expiry_is_unreadable}, null) ignore nulls)
               over so_far as request,
           count_if(type <> 'approval.requested') over from_here > 0 as is_decided
    from action_events where type ^@ 'approval.'
    window so_far as (partition by run_id, action order by sequence rows unbounded preceding),
           from_here as (partition by run_id, action order by sequence
                         rows between current row and unbounded following)
)
select * exclude (request) replace (
           least(expires_at, request.expires_at) as expires_at,
           expiry_is_unreadable or coalesce(request.unreadable, false) as expiry_is_unreadable),
       request.tool as requested_tool,
       (epoch_us(timestamp) - epoch_us(request.made_at)) / 1e6 as wait_s
from paired;
