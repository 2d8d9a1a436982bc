-- Compares each run with the last event that each seal lists for it. A seal with an implausible
-- date still shows that a run was removed, cut or rewritten, but it cannot confirm a run, so it is
-- in `head_checks` and not in `seal_checks`.
-- Reads: signed_heads, seals, sealed_heads, chain, run_bounds, breaks, options
-- Creates: head_checks, seal_checks

create table head_checks as
select head.*, run_bounds.* exclude (run_id), event.id,
       coalesce(event.matches, false) as matches, event.was_changed
from signed_heads head
left join run_bounds using (run_id)
left join (
    select run_id, sequence, head.digest, min(id) as id,
           bool_or(chain.digest = head.digest) as matches,
           bool_or(status = 'bad_signature') as was_changed
    from chain join signed_heads head using (run_id, sequence) group by all
) event using (run_id, sequence, digest);

create view seal_checks as from head_checks semi join seals using (seal);

insert into reported
select if(is_extract, 'extract', 'missing_run'), run_id, null, null,
       format('The run is absent, though the seal of {} lists it.', utc(min(sealed_at)))
from head_checks, options where events is null group by run_id, is_extract
union all
select 'truncated', run_id, last_sequence, last_id,
       format('The run stops at event {}, but had reached event {} in the seal of {}.',
              last_sequence, max(sequence), utc(arg_max(sealed_at, sequence)))
from head_checks where last_sequence < sequence group by run_id, last_sequence, last_id
union all
select 'rewritten', run_id, min(sequence), arg_min(id, sequence),
       format('This event, or an earlier one in the run, is not what was sealed at {}.',
              utc(arg_min(sealed_at, sequence)))
from head_checks
where not matches and (
    not was_changed
    -- A run that was restarted after its sealed event has no gap, so nothing else reports it.
    or (sequence < first_sequence
        and run_id not in (select run_id from breaks where sequence_before is null))
)
group by run_id;

-- A truncated run has no ending either, and one cause should give one finding.
delete from reported
where code = 'open_run' and run_id in (select run_id from reported where code = 'truncated');

insert into reported
with newest as (select max(sealed_at) as sealed_at from seals having count(*) > 0),
covered as (
    select run_id, max(sequence) as up_to from sealed_heads join newest using (sealed_at)
    group by run_id
)
select 'backdated', run_id, min(sequence), arg_min(id, sequence),
       format('This event is dated before the seal of {}, but that seal does not cover it. It may '
              || 'have been added later with an earlier date.', utc(sealed_at))
from chain left join covered using (run_id) cross join newest
where status <> 'bad_signature' and sequence > coalesce(up_to, -1)
  and is_later(sealed_at, as_time(timestamp))
group by run_id, sealed_at;
