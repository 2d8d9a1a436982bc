-- For reconciliation: what each execution claims about the outside world. A lookup may quote an
-- operation id without having made the operation. An attempt that failed with a known outcome claims
-- that nothing happened. The tools that the user named with --tool count as mutating,
-- whatever the policy says.
-- Reads: executions, runs, named_tools
-- Creates: claims
create or replace table claims as
select record, run_id, sequence, type, timestamp, action, item, doubtful, tool, mutates, operation_id,
       coalesce(idempotency_key, first_key, item::text) as effect,
       named.tool is not null as is_named,
       is_named or mutates is not false as may_mutate,
       is_named or gate is not null as is_declared,
       -- This is null for a failed attempt if the record cannot rule out an effect, or if a retry
       -- completed without an operation id.
       case when type = 'tool.completed' or outcome_unknown
                 or not bool_or(type = 'tool.failed' and outcome_unknown is not true) over attempt
                then true
            when not records(source, 'unknown outcomes')
                 or bool_or(invalid_fields like '%outcome_unknown%') over attempt
                 or bool_or(type = 'tool.completed' and operation_id is null) over (partition by item)
                then null
            else false end as may_have_happened
from executions join (select run_id, source from runs) using (run_id)
left join named_tools named using (tool)
window attempt as (partition by item, attempts);
