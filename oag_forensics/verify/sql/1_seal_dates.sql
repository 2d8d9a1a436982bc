-- Checks the date of each seal that a valid sealer key signed. Only the seals with a plausible date
-- go into `seals`, and only they prove what existed at that date. A head is a run's last event.
-- Reads: signed_seals, signed_heads, loaded, options
-- Creates: seals, sealed_heads, future_seals, later_than_seal, the macro is_later

create macro is_later(moment, other) as
    moment > other + to_seconds((select clock_allowance_seconds from options));

create table future_seals as
select signed_seals.* from signed_seals, options where is_later(sealed_at, checked_at);

insert into other_findings (code, file, message)
select 'misdated_seal', file,
       format('The seal is dated {}, which is in the future, so its date proves nothing. '
              || 'Check this computer''s clock and the sealer''s.', utc(sealed_at))
from future_seals;

-- An event contradicts a seal's date only if its links lead to the sealed digest. Otherwise anyone
-- could void a seal by inserting an event with a late date.
create table later_than_seal as
with latest as (
    select run_id, max(as_time(timestamp)) as latest_at from loaded
    where run_id in (select run_id from signed_heads) group by run_id
),
suspects as (
    select distinct seal, run_id, sequence as head_sequence, digest as head_digest, sealed_at
    from signed_heads join latest using (run_id) where is_later(latest_at, sealed_at)
),
covered as (
    select seal, run_id, head_sequence, sequence, id,
           is_later(as_time(timestamp), sealed_at) as is_late,
           links_to(lead(previous_digest, 1, head_digest) over in_order, digest, receipt_facts)
               as is_linked
    from loaded join suspects using (run_id) where sequence <= head_sequence
    window in_order as (partition by seal, run_id, head_sequence order by sequence, id)
)
select seal, run_id, min(sequence) filter (is_late) as sequence,
       arg_min(id, sequence) filter (is_late) as id
from covered group by seal, run_id, head_sequence having bool_and(is_linked) and bool_or(is_late);

insert into reported
select 'misdated_seal', run_id, sequence, id,
       format('The seal {} is dated {}, before events that it covers, so its date proves nothing. '
              || 'Either the seal was backdated or a clock was wrong.', file, utc(sealed_at))
from later_than_seal join signed_seals using (seal);

-- A date that is false for one run cannot be trusted for the others.
create table seals as
select seal, sealed_at from signed_seals
where seal not in (select seal from future_seals union select seal from later_than_seal);

create view sealed_heads as from signed_heads semi join seals using (seal);
