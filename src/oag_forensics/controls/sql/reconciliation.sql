-- control: effect_without_record
-- objective: Each effect in the outside system's export is recorded in the ledger, and listed once.
-- population: Rows of the export. One with no operation id is untestable.
select null::text as run_id, null::bigint as sequence, file, line,
       if(written is null, null, operation_id is not null and occurrence = 1) as passed,
       format('one record of the operation {}', written) as expected,
       if(operation_id is null, 'no trusted run names it', 'the export lists it again') as happened
from (select *, row_number() over (partition by operation_id order by line) as occurrence
      from outside_effects);

-- control: record_without_effect
-- objective: Each operation that the ledger records as completed is in the outside system's export.
-- population: Completed mutations of the reconciled tools. One with no operation id is untestable.
with recorded as (
    select *, coalesce(idempotency_key, first_key, item::text) as effect,
           operation_id in (select operation_id from outside_effects where operation_id is not null)
               as is_listed
    from executions semi join reconciled_tools using (tool)
    where type = 'tool.completed' and (mutates is not false or operation_id is not null)
)
select run_id, sequence, coalesce(operation_id, action) as item, doubtful,
       -- One row of the export cannot stand for two different actions.
       first_value(effect) over (partition by operation_id, doubtful order by timestamp, record)
           = effect as is_first_claim,
       if(operation_id is null, null, is_listed and is_first_claim) as passed,
       format('the operation {} of {} in the export', operation_id, tool) as expected,
       if(is_listed, 'its row there is that of an earlier action', 'it is not there') as happened
from recorded;
