-- Each table is a list of measures over one kind of fact, grouped by its keys. The same measures
-- serve for totals, for periods and for "other". A fact has its run's columns too. Replays count
-- only in `replays`. An imported run with no outcome is ungraded: not known to have failed.
-- Every RATE(name, part, whole) gives name, name_low and name_high.

-- runs by workflow from runs
count(*) as runs,
count(*) filter (outcome = 'completed') as completed,
count(*) filter (outcome = 'failed') as failed,
count(*) filter (outcome = 'abandoned') as abandoned,
count(*) filter (outcome = 'open') as open,
RATE(completion_rate, completed, runs),
RATE(abandonment_rate, abandoned, runs)

-- tools by tool from calls where not is_model
count(*) as attempts,
count(*) filter (failed) as failures,
count(*) filter (attempt > 1) as retries,
RATE(failure_rate, failures, attempts),
count(*) filter (attempt is not null or not hides_retries) as numbered_attempts,
RATE(retry_rate, retries, numbered_attempts)

-- approvals by tool from approvals
count(*) filter (is_decision) as decisions,
count(*) filter (rejected) as rejections,
count(*) filter (not is_decision and outcome = 'open') as pending,
count(*) filter (not is_decision and outcome <> 'open') as lapsed,
count(wait_s) filter (is_decision) as timed_decisions,
quantile_cont(wait_s, 0.5) filter (is_decision) as wait_median_s,
quantile_cont(wait_s, 0.95) filter (is_decision) as wait_p95_s,
RATE(rejection_rate, rejections, decisions)

-- approvers by actor from approvals where is_decision
count(*) as decisions,
count(*) filter (rejected) as rejections,
count(wait_s) as timed_decisions,
quantile_cont(wait_s, 0.5) as wait_median_s,
quantile_cont(wait_s, 0.95) as wait_p95_s,
RATE(rejection_rate, rejections, decisions)

-- pending by run_id, sequence, tool from approvals where not is_decision and outcome = 'open'
min(timestamp) as requested_at,
epoch((select max(last_at) from trusted_runs)) - epoch(requested_at) as age_s

-- models by provider, model from calls where is_model
count(*) as calls,
count(*) filter (failed) as failures,
count(*) filter (fallback) as fallbacks,
sum(tokens) as tokens,
sum(cost_usd) as cost_usd,
count(*) filter (estimated) as estimated_calls,
count(*) filter (unpriced) as unpriced_calls,
RATE(failure_rate, failures, calls),
RATE(fallback_rate, fallbacks, calls)

-- rejection_reasons by reason from approvals where rejected
count(*) as rejections

-- validations by gate, artifact_type from checks
count(*) as checks,
count(*) filter (failed) as failures,
RATE(failure_rate, failures, checks)

-- cost by workflow from runs
sum(run_cost) as cost_usd,
sum(run_tokens) as tokens,
sum(run_accepted)::bigint as accepted,
ratio(cost_usd, accepted) as cost_per_accepted,
ratio(tokens, accepted) as tokens_per_accepted,
coalesce(sum(run_estimated), 0)::bigint as estimated_calls,
coalesce(sum(run_unpriced), 0)::bigint as unpriced_calls,
count(*) filter (is_ungraded) as ungraded_runs,
sum(if(is_ungraded, run_cost, run_cost * 0)) as ungraded_cost_usd,
sum(if(run_accepted = 0 and not is_ungraded, run_cost, run_cost * 0)) as undelivered_cost_usd,
ratio(undelivered_cost_usd, sum(run_cost) filter (not is_ungraded)) as undelivered_share

-- replays by workflow from runs
count(*) filter (not is_replay) as runs,
count(*) filter (not is_replay and was_replayed) as replayed,
RATE(replay_rate, replayed, runs),
sum(if(is_replay, run_cost, run_cost * 0)) as replay_cost_usd,
coalesce(sum(run_unpriced) filter (is_replay), 0)::bigint as unpriced_calls

-- incidents by signature from failures
count(distinct run) as runs,
min(timestamp) as first_seen,
max(timestamp) as last_seen,
min(run_id) as example_run

-- comparison by workflow from runs where outcome <> 'open' and not is_ungraded and first_SUBJECT is not null
count(*) as runs,
count(*) filter (mixes_SUBJECTs) as mixed_runs,
count(*) filter (run_accepted > 0) as accepted_runs,
count(*) filter (run_accepted > 0 and never_failed_a_gate) as first_pass_runs,
RATE(acceptance, accepted_runs, runs),
RATE(first_pass_acceptance, first_pass_runs, runs),
sum(run_accepted)::bigint as accepted,
sum(run_cost) as cost_usd,
sum(run_tokens) as tokens,
coalesce(sum(run_unpriced), 0)::bigint as unpriced_calls,
count(*) filter (run_unpriced > 0) as underpriced_runs,
ratio(cost_usd, accepted) as cost_per_accepted,
-- The standard error of that ratio's logarithm, by the delta method.
sqrt(greatest(0, runs * (
    ratio(var_samp(coalesce(run_cost, 0)::double), cost_usd::double ^ 2)
    + ratio(var_samp(run_accepted), accepted ^ 2)
    - 2 * ratio(covar_samp(coalesce(run_cost, 0)::double, run_accepted), cost_usd::double * accepted)
))) as log_error
