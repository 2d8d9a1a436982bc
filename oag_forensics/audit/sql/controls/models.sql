-- The controls on model calls. A row with `false as applies` is normally left out. It makes its run
-- untestable if the run's source, such as a trace, does not record what the row `assumes`.
-- Reads: events, trusted_runs
-- Creates: nothing; each control is one query

-- control: phantom_tool
-- objective: Each prompt named exactly the agent's tools, and all are in the run's registry.
-- population: Model calls.
-- unit: model call
select run_id, sequence, true as applies,
       list_has_all(tools, advertised_tools) and list_has_all(advertised_tools, tools)
           and list_has_all(registry, tools) and list_has_all(registry, advertised_tools) as passed,
       'the call lists no `tools` or `advertised_tools`, or its run lists no `tools`' as lacks,
       format('the prompt to name the tools that the agent may call, all from the run''s tools ({})', listed(registry))
           as expected,
       format('the prompt names {}, and the agent may call {}',
              listed(advertised_tools), listed(tools))
           as happened
from events join (select run_id, registry from trusted_runs) using (run_id)
where type in ('model.completed', 'model.failed')
union all by name
select run_id, start_sequence as sequence, false as applies, 'model calls' as assumes from trusted_runs;

-- control: fallback_weakened
-- objective: A fallback was held to the same contract as the call that it replaced.
-- population: Fallback calls.
-- unit: model call
with calls as materialized (
    select run_id, sequence, type, agent, model, contract_digest, fallback from events
    where type = 'model.failed' or (type = 'model.completed' and fallback)
)
select call.run_id, call.sequence, true as applies,
       if(failed.sequence is null or coalesce(call.contract_digest, failed.contract_digest) is null,
          null, call.contract_digest is not distinct from failed.contract_digest) as passed,
       if(failed.sequence is null, 'no failed call comes before the fallback',
          'no `contract_digest` is recorded') as lacks,
       format('the fallback to use the failed call''s contract, {}', named(failed.contract_digest)) as expected,
       format('{} was given {}', named(call.model), named(call.contract_digest)) as happened,
       [failed.sequence] as evidence
from (from calls where fallback) call
asof left join (from calls where type = 'model.failed') failed on failed.run_id = call.run_id
    and coalesce(failed.agent, '') = coalesce(call.agent, '') and failed.sequence < call.sequence
union all by name
select run_id, sequence, false as applies, 'fallbacks' as assumes from calls where type = 'model.failed'
union all by name
select run_id, start_sequence as sequence, false as applies, 'model calls' as assumes from trusted_runs;

-- control: provenance_missing
-- objective: Each model call names its model and its prompt's version.
-- population: Model calls.
-- unit: model call
select run_id, sequence, true as applies,
       coalesce(model <> '' and prompt_version <> '', false) as passed,
       if(passed, null, 'prompt versions') as assumes,
       'a model and a prompt version' as expected,
       format('the model is {} and the prompt version is {}', named(model), named(prompt_version)) as happened
from events where type in ('model.completed', 'model.failed')
union all by name
select run_id, start_sequence as sequence, false as applies, 'model calls' as assumes from trusted_runs;
