-- The controls that match an outside system's exports with the ledger, in both directions.
-- Reads: claims, outside_effects, named_tools, mutating_tools
-- Creates: nothing; each control is one query

-- control: effect_without_record
-- objective: Each effect in the outside system's export is recorded in the ledger, and listed once.
-- population: Rows of the exports. One with no operation id is untestable.
-- unit: row
with operations as (
    select operation_id, bool_or(may_mutate) as is_of_mutation,
           bool_or(may_mutate and may_have_happened is true) as is_recorded,
           bool_or(may_mutate and may_have_happened is not false) as may_be_recorded,
           bool_or(may_mutate and may_have_happened and is_named) as is_of_named_tool
    from claims where not doubtful group by operation_id
)
select null::text as run_id, null::bigint as sequence, file, line,
       case when written is null then null
            when may_be_recorded is not true or occurrence > 1 then false
            when not is_recorded or is_in_earlier_export then null
            -- Another tool may be a lookup, or may number its operations in the same way.
            when is_of_named_tool or not exists (from named_tools) then true end as passed,
       case when is_blank then 'the export has no operation id'
            when written is null
                then 'the export has text in place of an operation id; remove it if it is a total or a note'
            when is_in_earlier_export then 'an earlier export lists the operation too, so they may overlap'
            when not is_recorded then 'the ledger does not show whether the failed attempt took effect'
            else 'only a tool that was not named with --tool records the operation' end as lacks,
       format('the export''s operation {} to be recorded in the ledger and listed once', written) as expected,
       case when may_be_recorded then 'the export lists it more than once'
            when is_of_mutation then 'the ledger says that it failed'
            when operation_id is not null then 'only a read-only tool names it'
            else 'no trusted run records it' end as happened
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
           operation_id in (select operation_id from outside_effects where operation_id is not null
                            group by all having count(distinct export) > 1) as is_in_several,
           is_reconciled,
           first_value({effect: effect, tool: claim.tool})
               over (partition by operation_id, doubtful order by timestamp, record) as earliest
    from claims claim join mutating_tools tools on tools.tool is not distinct from claim.tool
    where type = 'tool.completed' and may_mutate and is_reconciled is not false
)
select run_id, sequence, coalesce(operation_id, action) as item, doubtful,
       -- One row of the export cannot stand for two different actions. But where nothing says
       -- that this tool mutates, it may only have looked up what another tool did.
       case when operation_id is null or is_reconciled is null then null
            when not is_listed then if(may_be_the_blank_rows, null, false)
            when earliest.effect = effect then true
            when is_in_several then null
            when is_declared or earliest.tool is not distinct from tool then false end as passed,
       case when is_reconciled is null
                then 'an export matches no operation, so name the tools that the exports cover with --tool'
            when operation_id is null then 'no `operation_id` is recorded'
            when not is_listed then 'the operation may be one of the export''s rows that have no id'
            when is_in_several then 'several actions and several exports have the operation id'
            else 'no policy says whether the tool mutates' end as lacks,
       format('the operation {} of {} to be in the export', operation_id, tool) as expected,
       if(is_listed, 'an earlier action already accounts for its row', 'the export does not list it')
           as happened
from recorded, (
    select count(distinct operation_id) <= (select count(*) from outside_effects where is_blank)
        as may_be_the_blank_rows
    from recorded where not is_listed and is_reconciled
);
