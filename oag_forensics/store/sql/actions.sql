-- Defines what an action is and how its attempts are counted, for audits and investigations alike.
-- Reads: events.
-- Creates: all_action_events, and the macros action_of, is_execution and with_attempts.

-- Within a run, events belong to the same action if they have the same action_id. Events without an
-- action_id belong to the same action if they have the same tool and input.
create or replace macro action_of(action_id, tool, input_digest) as
    case when action_id <> '' then ':' || action_id else json_array(tool, input_digest)::text end;

create or replace macro is_execution(type) as type in ('tool.started', 'tool.completed', 'tool.failed');

-- all_action_events: the tool and approval events of every run, trusted or not.
create or replace view all_action_events as
select record, run_id, sequence, type, timestamp, actor, signer, nullif(action_id, '') as action_id,
       nullif(tool, '') as tool, nullif(input_digest, '') as input_digest, nullif(tenant, '') as tenant, invalid_fields,
       attempt, nullif(idempotency_key, '') as idempotency_key, fixture, outcome_unknown,
       nullif(operation_id, '') as operation_id, expires_at, reason,
       action_of(action_id, tool, input_digest) as action
from events
where type in ('tool.proposed', 'tool.rejected', 'tool.started', 'tool.completed', 'tool.failed',
               'approval.requested', 'approval.granted', 'approval.rejected');

-- Takes the name of a table of tool.started, tool.completed and tool.failed events, and adds:
--   item             identifies the action.
--   begins           whether this event begins an attempt. A tool.started always does. A result does
--                    if its `attempt` is higher than any before it, or if no start is waiting for
--                    a result. A late result of an earlier attempt does not.
--   attempts         the number of attempts begun so far.
--   attempt_reached  that number, or the highest `attempt` that an event has stated if it is higher.
-- The other added columns carry forward what the action's earlier events said.
create or replace macro with_attempts(executions) as table
with marked as (
    select *, first_value(record) over so_far as item,
           count_if(type = 'tool.started') over so_far as starts,
           max(attempt) over (so_far rows between unbounded preceding and 1 preceding) as highest_before,
           case when type = 'tool.started' or attempt > highest_before then true
                when attempt < highest_before and attempt <= starts then false
                else 2 * starts < row_number() over so_far
                     and lag(type) over so_far is distinct from 'tool.started' end as begins
    from query_table(executions)
    window so_far as (partition by run_id, action order by sequence)
)
select * exclude (starts, highest_before), count_if(begins) over so_far::bigint as attempts,
       greatest(attempts, attempt, highest_before) as attempt_reached,
       last_value(tool ignore nulls) over so_far as known_tool,
       last_value(if(begins, {moment: timestamp, input: input_digest, attempt: attempt}, null) ignore nulls)
           over so_far as beginning,
       first_value(idempotency_key ignore nulls) over so_far as first_key,
       first_value(operation_id ignore nulls) over so_far as first_operation,
       count_if(type = 'tool.completed') over so_far::bigint as completions,
       count_if(type = 'tool.completed' and operation_id is null) over so_far::bigint
           as unnamed_completions
from marked
window so_far as (partition by item order by sequence rows unbounded preceding);
