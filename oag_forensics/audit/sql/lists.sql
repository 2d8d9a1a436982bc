-- Builds the lists that an auditor reads beside the exceptions. `results` is the audit's own schema,
-- and `in_scope` is a condition on the row `item`. Python fills in both.
-- Reads: events, decisions, executions, rejections, deliveries, grants, trusted_runs
-- Creates: blocked, quick_approvals, approvals, actions and sample, in the audit's schema

-- Rejections after which the action did not run, and failed gates whose artifact was not delivered.
create table {results}.blocked as
select run_id, sequence, timestamp, guard, subject, reason from (
    select run_id, sequence, timestamp, tool as subject, reason,
           if(type = 'tool.rejected', 'the runtime refused', 'a person rejected') as guard
    from decisions
    left join (select run_id, action, max(sequence) as last_ran from executions group by all)
        using (run_id, action)
    where type <> 'approval.granted' and (last_ran is null or last_ran < sequence)
      and (run_id, sequence) not in (
          select (run_id, surely) from rejections join executions using (item) where surely < executions.sequence
      )
    union all
    select run_id, sequence, timestamp, gate, reason, 'a gate failed'
    from events anti join deliveries using (run_id, artifact_digest)
    where type = 'validation.failed' and (artifact_type is distinct from 'outcome'
        or run_id not in (select run_id from trusted_runs where not records(source, 'deliveries')))
) item where {in_scope}
order by timestamp, run_id, sequence;

create table {results}.quick_approvals as
select run_id, sequence, timestamp, actor as approver, tool, round(wait_s, 3) as seconds
from decisions item where type = 'approval.granted' and wait_s < {quick_seconds} and {in_scope}
order by timestamp, run_id, sequence;

create table {results}.approvals as
select count(*) as approvals, count(*) filter (signed_by_runtime) as signed_by_runtime
from grants item where {in_scope};

-- The sample's population: the actions that ran, and that may mutate or need approval.
create table {results}.actions as
select run_id, min(sequence) as sequence, arg_min(timestamp, sequence) as timestamp,
       arg_min(tool, sequence) as tool, arg_min(actor, sequence) as actor,
       arg_min(input_digest, sequence) as input_digest, arg_min(operation_id, sequence) as operation_id,
       action
from executions item
where (mutates is not false or approvals_needed > 0) and not doubtful and {in_scope}
group by run_id, action;

-- This must stay last, because DuckDB gives parameters only to a script's last statement.
create table {results}.sample as
with drawn as (
    from {results}.actions order by sha256(json_array($seed, run_id, action)::text) limit $size
),
approvers as (
    select run_id, action, string_agg(distinct actor, ', ' order by actor) as approved_by
    from decisions semi join drawn using (run_id, action)
    where type = 'approval.granted' group by all
)
select * exclude (action) from drawn left join approvers using (run_id, action)
order by timestamp, run_id, sequence;
