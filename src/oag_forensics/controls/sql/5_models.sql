-- control: phantom_tool
-- objective: Each prompt named exactly the agent's tools, and all are in the run's registry.
-- population: Model calls.
select run_id, sequence,
       list_has_all(tools, advertised_tools) and list_has_all(advertised_tools, tools)
           and list_has_all(registry, tools) and list_has_all(registry, advertised_tools) as passed,
       format('the prompt and the allow-list to agree, within the registry ({})', listed(registry))
           as expected,
       format('the prompt names {} and the allow-list {}', listed(advertised_tools), listed(tools))
           as happened
from events join (select run_id, registry from trusted_runs) using (run_id)
where type in ('model.completed', 'model.failed');

-- control: fallback_weakened
-- objective: A fallback was held to the same contract as the call that it stood in for.
-- population: Fallback calls.
with calls as materialized (
    select run_id, sequence, type, agent, model, contract_digest, fallback from events
    where type = 'model.failed' or (type = 'model.completed' and fallback)
)
select call.run_id, call.sequence,
       if(failed.sequence is null or coalesce(call.contract_digest, failed.contract_digest) is null,
          null, call.contract_digest is not distinct from failed.contract_digest) as passed,
       format('the contract {}', named(failed.contract_digest)) as expected,
       format('{} was given {}', named(call.model), named(call.contract_digest)) as happened,
       [failed.sequence] as evidence
from (from calls where fallback) call
asof left join (from calls where type = 'model.failed') failed on failed.run_id = call.run_id
    and coalesce(failed.agent, '') = coalesce(call.agent, '') and failed.sequence < call.sequence;

-- control: provenance_missing
-- objective: Each model call names its model and its prompt's version.
-- population: Model calls.
select run_id, sequence, coalesce(model <> '' and prompt_version <> '', if(is_foreign, null, false)) as passed,
       'a model and a prompt version' as expected,
       format('the model is {} and the version {}', named(model), named(prompt_version)) as happened
from events join (select run_id, is_foreign from runs) using (run_id)
where type in ('model.completed', 'model.failed');
