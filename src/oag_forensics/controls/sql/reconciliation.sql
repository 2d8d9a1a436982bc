-- control: effect_without_record
-- objective: Each effect in the outside system's export is recorded in the ledger, and listed once.
-- population: Rows of the exports. One with no operation id is untestable.
-- unit: row
with operations as (
    select operation_id, bool_or(may_mutate) as is_of_mutation,
           bool_or(may_mutate and may_have_happened is true) as is_recorded,
           bool_or(may_mutate and may_have_happened is not false) as may_be_recorded,
           bool_or(may_mutate and may_have_happened and is_declared) as is_surely_recorded
    from claims where not doubtful group by operation_id
)
select null::text as run_id, null::bigint as sequence, file, line,
       case when written is null then null
            when may_be_recorded is not true or occurrence > 1 then false
            when not is_recorded or is_in_earlier_export then null
            -- A tool that neither the policy nor the user's list knows may be a lookup.
            when is_surely_recorded or not exists (from named_tools) then true end as passed,
       case when written is null then 'there is no operation id'
            when is_in_earlier_export then 'an earlier export lists the operation too, so they may overlap'
            when not is_recorded then 'the ledger does not show whether the failed attempt took effect'
            else 'only a tool that may be read-only names the operation' end as lacks,
       format('one record of the operation {}', written) as expected,
       case when may_be_recorded then 'the export lists it again'
            when is_of_mutation then 'the ledger says that it failed'
            when operation_id is not null then 'only a read-only tool names it'
            else 'no trusted run names it' end as happened
from (select *, row_number() over (partition by operation_id, export order by line) as occurrence,
             export > min(export) over (partition by operation_id) as is_in_earlier_export
      from outside_effects)
left join operations using (operation_id);

-- control: record_without_effect
-- objective: Each operation that the ledger records as completed is in the outside system's export.
-- population: Completed mutations of the reconciled tools. One with no operation id is untestable.
-- unit: action
with recorded as (
    select claim.*,
           operation_id in (select operation_id from outside_effects where operation_id is not null)
               as is_listed,
           first_value({effect: effect, tool: claim.tool})
               over (partition by operation_id, doubtful order by timestamp, record) as earliest
    from claims claim join mutating_tools tools on tools.tool is not distinct from claim.tool
    where type = 'tool.completed' and may_mutate and is_reconciled
)
select run_id, sequence, coalesce(operation_id, action) as item, doubtful,
       -- One row of the export cannot stand for two different actions. But where nothing says
       -- that this tool mutates, it may only have looked up what another tool did.
       case when operation_id is null then null
            when not is_listed then false
            when earliest.effect = effect then true
            when is_declared or earliest.tool is not distinct from tool then false end as passed,
       if(operation_id is null, 'no `operation_id` is recorded',
          'no policy says whether the tool mutates') as lacks,
       format('the operation {} of {} in the export', operation_id, tool) as expected,
       if(is_listed, 'its row there is that of an earlier action', 'it is not there') as happened
from recorded;
