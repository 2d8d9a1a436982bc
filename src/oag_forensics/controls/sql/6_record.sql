-- control: secret_in_ledger
-- objective: No field holds what looks like a credential.
-- population: Events, searched for the known shapes and names of credentials.
select run_id, sequence, places is null as passed,
       'no credential in the ledger' as expected, 'there seems to be ' || places as happened
from events left join (select record, places from credentials) using (record);

-- control: event_after_end
-- objective: Nothing was recorded after a run ended.
-- population: Runs with an ending.
-- An imported run's ending was put last by the importer.
with endings as (
    select run_id, min(sequence) as ending from events
    where type in ('run.completed', 'run.failed', 'run.abandoned') group by run_id
)
select run_id, least(ending + 1, last_sequence) as sequence, 
       if(ending = last_sequence and is_foreign, null, ending = last_sequence) as passed,
       format('nothing after the ending at event {}', ending) as expected,
       format('the run goes on to event {}', last_sequence) as happened, [ending] as evidence
from endings join trusted_runs using (run_id);

-- control: invalid_field
-- objective: Each known field has the right type, so that the other controls can read it.
-- population: Events.
select run_id, sequence, invalid_fields is null as passed,
       'fields of the right type' as expected, invalid_fields || ' cannot be read' as happened
from events;
