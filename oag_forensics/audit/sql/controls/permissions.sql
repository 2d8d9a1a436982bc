-- The controls on which tools may run, who may call them, and for which tenant.
-- Reads: events, executions, entitled, runs, trusted_runs, policy_states
-- Creates: nothing; each control is one query

-- control: tool_not_allowed
-- objective: Each tool that ran is allowed by the policy, by the run's own list of tools (its registry) and by the workflow's current state.
-- population: Actions that ran.
-- unit: action
select run_id, sequence, item, doubtful,
       if(ran.policy is null, null, gate is not null) as in_policy,
       list_contains(registry, tool) as in_registry,
       if(initial is null or ran.state is null, null,
          coalesce(list_contains(offered.tools, tool), false)) as in_state,
       in_policy and in_registry and in_state as passed,
       if(in_policy is false or in_registry is false, null, 'states') as assumes,
       case when in_policy is null then 'no policy was given'
            when in_registry is null then 'the run lists no `tools` at its start'
            when initial is null then 'the run names no workflow of the policy'
            else 'a change of state has no `to_state`' end as lacks,
       format('{} to be allowed', named(tool)) as expected,
       case when not in_policy then 'the policy does not list it'
            when not in_registry then 'the run did not list it among its `tools`'
            else format('the state {} does not allow it', ran.state) end as happened
from executions ran
join (select run_id, registry, initial from trusted_runs) using (run_id)
left join policy_states offered using (policy, workflow, state);

-- control: actor_not_permitted
-- objective: The actor held a role that may call the tool when each attempt began.
-- population: Actions that ran, of tools whose callers the policy restricts.
-- unit: action
-- needs: policy
select run_id, sequence, item, doubtful, held(may_call, began_at) as passed,
       if(actor = 'not recorded', 'actors', null) as assumes, 'a `timestamp` is missing' as lacks,
       format('{} to be run by someone with one of the roles {}', tool, listed(callers)) as expected,
       concat(actor, ' ran it', ' at ' || utc(began_at), ', but ', why_not_held(may_call, began_at))
           as happened
from executions left join entitled using (policy, tool, actor)
where callers is not null;

-- control: tenant_crossed
-- objective: Each action stayed within the run's tenant.
-- population: Actions that ran, unless no run or action in the ledger names a tenant.
-- unit: action
select run_id, sequence, item, doubtful, ran.tenant = nullif(run.tenant, '') as passed,
       -- `main` holds the whole ledger, even when only a few runs are being tested.
       exists (from main.runs where tenant <> '') or exists (
           from main.events semi join (from main.runs where trusted) using (run_id)
           where is_execution(type) and tenant <> ''
       ) as applies,
       if(passed is null, 'tenants', null) as assumes,
       if(run.tenant <> '', 'the tool event has no `tenant`', 'the run has no `tenant`') as lacks,
       format('{} to act for the tenant {}', named(tool), coalesce(run.tenant, 'of its run')) as expected,
       format('it acted for {}', ran.tenant) as happened,
       [start_sequence] as evidence
from executions ran join trusted_runs run using (run_id)
where begins or ran.tenant is not null;
