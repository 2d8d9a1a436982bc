-- Builds the small tables that the metrics aggregate, so that a change of filter is quick. They cover
-- only trusted runs. Costs depend on the price table, so each price table has its own schema.
-- Reads: events, trusted_runs, deliveries, approval_events, people, failures, facts.calls,
--   {facts}.estimates
-- Creates: run_numbers, calls, checks, approvals, failures and runs in the schema {facts}, and the
--   macros ratio and wilson

-- The other tables join on `run`, because an integer is faster to join on than a run id.
create table {facts}.run_numbers as select run_id, row_number() over ()::integer as run from trusted_runs;

create table {facts}.calls as
select run, calls.* exclude (record, run_id, cost_usd, input_tokens, cached_input_tokens,
                             output_tokens, timestamp),
       coalesce(calls.cost_usd, estimate) as cost_usd,
       estimate is not null as estimated,
       is_model and calls.cost_usd is null and estimate is null as unpriced,
       if(is_model, coalesce(input_tokens + output_tokens, input_tokens, output_tokens), null) as tokens
from facts.calls calls join {facts}.run_numbers using (run_id) left join {facts}.estimates using (record);

create table {facts}.checks as
select run, gate, artifact_type, type = 'validation.failed' as failed
from events join {facts}.run_numbers using (run_id)
where type in ('validation.passed', 'validation.failed');

-- One row for each decision, and one for each request that has no decision.
create table {facts}.approvals as
select run, sequence, coalesce(tool, requested_tool) as tool, person as actor, reason, wait_s,
       type <> 'approval.requested' as is_decision, type = 'approval.rejected' as rejected,
       timestamp
from approval_events join {facts}.run_numbers using (run_id) join people using (actor)
where type <> 'approval.requested' or not is_decided;

create table {facts}.failures as
select run, signature, timestamp from failures join {facts}.run_numbers using (run_id);

-- A run `is_ungraded` when it was imported with no outcome, so nobody knows whether it succeeded.
create table {facts}.runs as
with spending as (
    select run, sum(cost_usd) as run_cost, sum(tokens) as run_tokens,
           count_if(estimated)::bigint as run_estimated, count_if(unpriced)::bigint as run_unpriced,
           arg_min_null(model, sequence) filter (is_model) as first_model,
           arg_min_null(prompt_version, sequence) filter (is_model) as first_prompt_version,
           min(model) <> max(model) as mixes_models,
           min(prompt_version) <> max(prompt_version) as mixes_prompt_versions
    from {facts}.calls group by run
),
results as (
    select run_id, count(distinct artifact_digest) as run_accepted from deliveries where accepted
    group by run_id
)
select run, run_id, workflow, tenant, outcome, started_at, last_at, replay_of is not null as is_replay,
       spending.* exclude (run), coalesce(run_accepted, 0) as run_accepted,
       run not in (select run from {facts}.checks where failed) as never_failed_a_gate,
       not records(source, 'deliveries') and run not in (select run from {facts}.checks) as is_ungraded,
       run_id in (select replay_of from trusted_runs where has_original) as was_replayed
from trusted_runs join {facts}.run_numbers using (run_id)
left join spending using (run) left join results using (run_id);

create or replace macro ratio(part, whole) as part::double / nullif(whole, 0)::double;
-- The low (side -1) or high (side 1) end of the 95% Wilson interval. With z = 1.959964, the other
-- constants are z^2 / 2, z^2 / 4 and z^2.
create or replace macro wilson(part, whole, side) as case
    when whole = 0 then null when side = -1 and part = 0 then 0 when side = 1 and part = whole then 1
    else (part + 1.920729 + side * 1.959964 * sqrt(part * (1 - ratio(part, whole)) + 0.960365))
         / (whole + 3.841459) end;
