-- Collects every finished model call and tool call. `hides_retries` is true when the run's source
-- does not number its attempts, as with most traces and receipts.
-- Reads: events, runs
-- Creates: facts.calls

create schema if not exists facts;

create or replace table facts.calls as
select record, run_id, sequence, type ^@ 'model.' as is_model, type like '%.failed' as failed,
       run_id in (select run_id from runs where not records(source, 'retries')) as hides_retries,
       tool, attempt, provider, fallback, cost_usd,
       -- On a tool event, `model` and `prompt_version` are custom fields that can mean anything.
       if(is_model, model, null) as model, if(is_model, prompt_version, null) as prompt_version,
       input_tokens, cached_input_tokens, output_tokens, timestamp
from events where type in ('model.completed', 'model.failed', 'tool.completed', 'tool.failed');
