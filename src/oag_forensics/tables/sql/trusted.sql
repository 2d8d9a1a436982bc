-- trusted_runs: runs that are not broken and whose keys are known. Each has the policy that it
-- names or else the last one given, and that policy's limits for its workflow.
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
       coalesce(replay_of <> run_id and replay_of in (select run_id from runs), false)
           as has_original
from chosen left join policy_workflows limits using (policy, workflow);

-- deliveries: each artifact.delivered, and whether it was accepted. That takes at least one gate
-- on that very digest, all that the policy requires, and a pass as each gate's latest verdict.
create or replace table deliveries as
with delivered as (
    select record, run_id, sequence, artifact_type, artifact_digest, policy
    from events join (select run_id, policy from trusted_runs) using (run_id)
    where type = 'artifact.delivered'
),
latest as (
    select delivered.record, gate, max(verdict.sequence) as sequence,
           arg_max(verdict.type, verdict.sequence) = 'validation.passed' as passed
    from delivered join events verdict using (run_id, artifact_digest)
    where verdict.type in ('validation.passed', 'validation.failed')
      and verdict.sequence < delivered.sequence
    group by all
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
