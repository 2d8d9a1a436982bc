-- Checks each run's chain for broken links, gaps, forks and a missing ending. An event with a bad
-- signature has its finding already, so its own link and the link to it are not reported again.
-- Reads: chain, loaded, options
-- Creates: run_bounds, unlinked, breaks, shared_sequences

create table run_bounds as
select run_id, count(*) as events, min(sequence) as first_sequence, max(sequence) as last_sequence,
       arg_max(id, sequence) as last_id,
       max(sequence) filter (not is_ending(closing_type)) is not distinct from max(sequence)
           as is_open,
       max(sequence) filter (status = 'bad_signature') is not distinct from max(sequence)
           as ends_in_bad_signature,
       arg_max(closing_type, sequence) as last_type,
       -- Traces hold no approvals or states, so a run with either is native, whatever it claims.
       case when bool_or(type ^@ 'approval.' or type in ('tool.rejected', 'state.changed'))
                then 'native'
            when min(sequence) filter (receipt_facts is not null) = min(sequence) then 'receipts'
            when min(sequence) filter (is_imported) = min(sequence) then 'traces'
            else 'native' end as source
from (
    select *, if(receipt_facts is null, type, coalesce(receipt_facts ->> '$.ending', type))
              as closing_type
    from chain
) group by run_id;

insert into reported
select 'open_run', run_id, last_sequence, last_id,
       'The run has no ending event. It is still running, or its last events were removed.'
from run_bounds where is_open and not ends_in_bad_signature;

-- The events that neither link to the event before them nor start their run.
create table unlinked as
select event.id, event.run_id, event.sequence
from (select * from chain where status <> 'bad_signature') event
anti join loaded before
    on before.digest = event.previous_digest and before.run_id = event.run_id
   and before.sequence = event.sequence - 1
anti join run_bounds
    on run_bounds.run_id = event.run_id and run_bounds.first_sequence = event.sequence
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
           lag(bool_or(status = 'bad_signature')) over earlier as follows_bad_signature
    from chain where run_id in (select run_id from unlinked)
    group by run_id, sequence
    window earlier as (partition by run_id order by sequence)
)
select * from unlinked join places using (run_id, sequence);

insert into reported
select 'broken_link', run_id, sequence, id,
       format('This event does not link to event {}: its previous_digest is not the digest of '
              || 'that event. One of the two was replaced.', sequence_before)
from breaks where sequence_before = sequence - 1 and not follows_bad_signature
union all
select 'missing_events', run_id, sequence, id,
       if(sequence - sequence_before = 2,
          format('Event {} is missing.', sequence - 1),
          format('Events {} to {} are missing.', sequence_before + 1, sequence - 1))
from breaks where sequence_before < sequence - 1
union all
select if(is_extract and sequence > 0, 'extract', 'missing_events'), run_id, sequence, id,
       'The start of the run is missing: its first event links to one that is not in the ledger.'
from breaks, options where sequence_before is null;

-- To save time, forks are sought only in runs that have more events than sequence numbers, or that
-- have a finding already. A gap can hide a fork from the first test, but it gives a finding.
create table shared_sequences as
select run_id, sequence from loaded
where run_id in (select run_id from run_bounds where events > last_sequence - first_sequence + 1
                 union select run_id from reported where code <> 'open_run')
group by all having count(*) > 1;

insert into reported
select 'fork', run_id, sequence, max(id),
       format('{} different events have this sequence number, and each has a correct signature.',
              count(distinct digest))
from chain semi join shared_sequences using (run_id, sequence)
where is_well_signed(status)
group by run_id, sequence having count(distinct digest) > 1;

insert into reported (code, message)
select 'no_events', 'The ledger holds no events.' where not exists (from run_bounds)
union all
select 'extract', 'The ledger is an extract, so some runs may have been left out.'
from options where is_extract;
