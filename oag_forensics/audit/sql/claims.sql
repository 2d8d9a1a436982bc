-- claims: what each execution says about the outside world. A lookup that quotes an operation did
-- not make it, and an attempt that failed cleanly says that nothing happened. The tools that the
-- user named count as mutating, whatever the policy says.
create or replace table claims as
select record, run_id, sequence, type, timestamp, action, item, doubtful, tool, mutates, operation_id,
       coalesce(idempotency_key, first_key, item::text) as effect,
       named.tool is not null as is_named,
       is_named or mutates is not false as may_mutate,
       is_named or gate is not null as is_declared,
       -- Null: the record cannot say that a failure was clean, or a retry completed with no id.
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
