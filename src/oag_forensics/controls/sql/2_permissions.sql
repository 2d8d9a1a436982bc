-- control: tool_not_allowed
-- objective: Each tool that ran is in the policy, the run's registry and the current state.
-- population: Actions that ran.
select run_id, sequence, item, doubtful,
       if(ran.policy is null, null, gate is not null) as in_policy,
       list_contains(registry, tool) as in_registry,
       if(initial is null or ran.state is null, null,
          coalesce(list_contains(offered.tools, tool), false)) as in_state,
       in_policy and in_registry and in_state as passed,
       'a tool that is allowed' as expected,
       format('{} is not in {}', named(tool), case when not in_policy then 'the policy'
              when not in_registry then 'the run''s registry'
              else 'the state ' || ran.state end) as happened
from executions ran
join (select run_id, registry, initial from trusted_runs) using (run_id)
left join policy_states offered using (policy, workflow, state);

-- control: actor_not_permitted
-- objective: The actor held a role that may call the tool when each attempt began.
-- population: Actions that ran, of tools that the policy knows.
-- needs: policy
select run_id, sequence, item, doubtful, 
       callers is null or if(is_foreign and actor = 'not recorded', null, held(may_call, began_at))
           as passed,
       format('{} to be run by a holder of: {}', tool, listed(callers)) as expected,
       format('{} held no such role then', actor) as happened
from executions left join entitled using (policy, tool, actor)
where gate is not null;

-- control: tenant_crossed
-- objective: Each action stayed within the run's tenant.
-- population: Actions that ran.
select run_id, sequence, item, doubtful, ran.tenant = nullif(run.tenant, '') as passed,
       format('{} to act for the tenant {}', named(tool), run.tenant) as expected,
       format('it acted for {}', ran.tenant) as happened,
       [start_sequence] as evidence
from executions ran join trusted_runs run using (run_id)
where begins or ran.tenant is not null;
