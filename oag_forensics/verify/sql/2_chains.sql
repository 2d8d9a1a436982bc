-- Links, gaps, forks and ends. What a changed event says is not evidence, so it raises nothing
-- here and excuses the link after it: one cause, one finding.

create table spans as
select run_id, count(*) as events, min(sequence) as first_sequence, max(sequence) as last_sequence,
       arg_max(id, sequence) as last_id,
       max(sequence) filter (not is_ending(closing_type)) is not distinct from max(sequence) as is_open,
       max(sequence) filter (status = 'bad_signature') is not distinct from max(sequence)
           as ends_changed,
       arg_max(closing_type, sequence) as last_type,
       -- Traces hold no decisions or states, so a run with either is native, whatever it claims.
       case when bool_or(type ^@ 'approval.' or type in ('tool.rejected', 'state.changed')) then 'native'
            when min(sequence) filter (receipt_facts is not null) = min(sequence) then 'receipts'
            when min(sequence) filter (is_imported) = min(sequence) then 'traces'
            else 'native' end as source
from (
    select *, if(receipt_facts is null, type, coalesce(receipt_facts ->> '$.ending', type)) as closing_type
    from chain
) group by run_id;

insert into reported
select 'open_run', run_id, last_sequence, last_id,
       'The run has no ending: it is still going, or its last events were cut.'
from spans where is_open and not ends_changed;

create table unlinked as
select event.id, event.run_id, event.sequence
from (select * from chain where status <> 'bad_signature') event
anti join loaded before
    on before.digest = event.previous_digest and before.run_id = event.run_id
   and before.sequence = event.sequence - 1
anti join spans
    on spans.run_id = event.run_id and spans.first_sequence = event.sequence
   and event.sequence <= 1 and event.previous_digest is null;

-- The join above must stay a plain equality to be fast, so receipts' other digests are tried here.
delete from unlinked where id in (
    select event.id from (from loaded semi join unlinked using (id)) event
    join loaded before on before.run_id = event.run_id and before.sequence = event.sequence - 1
    where before.receipt_facts is not null
      and links_to(event.previous_digest, before.digest, before.receipt_facts)
);

create table breaks as
with places as (
    select run_id, sequence,
           lag(sequence) over earlier as sequence_before,
           lag(bool_or(status = 'bad_signature')) over earlier as follows_change
    from chain where run_id in (select run_id from unlinked)
    group by run_id, sequence
    window earlier as (partition by run_id order by sequence)
)
select * from unlinked join places using (run_id, sequence);

insert into reported
select 'broken_link', run_id, sequence, id,
       format('Its previous_digest is not the digest of event {}: one of the two was replaced.',
              sequence_before)
from breaks where sequence_before = sequence - 1 and not follows_change
union all
select 'missing_events', run_id, sequence, id,
       if(sequence - sequence_before = 2,
          format('Event {} is missing.', sequence - 1),
          format('Events {} to {} are missing.', sequence_before + 1, sequence - 1))
from breaks where sequence_before < sequence - 1
union all
select if(is_extract and sequence > 0, 'extract', 'missing_events'), run_id, sequence, id,
       'The start of the run is absent: its earliest event names an event before it.'
from breaks, options where sequence_before is null;

-- A fork gives a run more events than places, unless it also has a gap. The event after a gap has
-- been reported by now, so other runs need no search.
create table crowded as
select run_id, sequence from loaded
where run_id in (select run_id from spans where events > last_sequence - first_sequence + 1
                 union select run_id from reported where code <> 'open_run')
group by all having count(*) > 1;

insert into reported
select 'fork', run_id, sequence, max(id),
       format('{} different, well-signed events hold this place.', count(distinct digest))
from chain semi join crowded using (run_id, sequence)
where is_well_signed(status)
group by run_id, sequence having count(distinct digest) > 1;

insert into reported (code, message)
select 'no_events', 'The ledger holds no event.' where not exists (from spans)
union all
select 'extract', 'The ledger is an extract, so runs may be absent from it.'
from options where is_extract;
