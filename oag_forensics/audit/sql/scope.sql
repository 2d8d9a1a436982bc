-- Narrows an audit to its period, and finds the integrity findings that affect it. `results` is the
-- audit's own schema. It already holds `runs`, the runs of the chosen workflows and ids, and this
-- script deletes those that are outside the period.
-- Reads: events, runs, findings, seals, seal_checks, sealed_heads
-- Creates: outside, closing_seal, faults and integrity, in the audit's schema

-- The events that are outside the period. One false date must not move an event out of it. So an
-- event counts as after the period only if all later events of its run do too, and as before it only
-- if all earlier ones do. An event with no timestamp, or dated in the future, is in every period.
create table {results}.outside as
select run_id, sequence,
       min(timestamp) over (in_order rows between current row and unbounded following) >= {end}
           as is_after_period
from events where {has_period} and timestamp <= latest_credible_time()
window in_order as (partition by run_id order by sequence)
qualify is_after_period or max(timestamp) over (in_order rows unbounded preceding) < {start};

-- The closing seal is the first seal that shows the scope to be complete. It is dated at or after
-- the end of the period, or it covers the last event of every chosen run.
create table {results}.closing_seal as
select min(sealed_at) as sealed_at from (
    select sealed_at from seals where sealed_at >= {end}::timestamptz
    union all
    select sealed_at from seal_checks semi join {results}.runs using (run_id)
    where {runs_are_chosen} and matches and sequence = last_sequence and not is_open
    group by sealed_at having count(distinct run_id) = (select count(*) from {results}.runs)
);

-- Each integrity finding, and whether it concerns only what was written after the closing seal.
create table {results}.faults as
select finding.*, finding.rowid as position,
       coalesce(closing.sealed_at is not null and finding.run_id in (select run_id from runs) and (
           head.run_id is null
           or (head.matches and (finding.sequence > head.sequence or code = 'open_run'))
       ), false) as is_after_seal
from findings finding cross join {results}.closing_seal closing
left join (
    select run_id, sealed_at, max(sequence) as sequence, bool_and(matches) as matches
    from seal_checks group by all
) head on head.run_id = finding.run_id and head.sealed_at = closing.sealed_at;

-- If a seal contradicts a run's dates, those dates cannot put its events outside the period. A run
-- that is dated before a seal which does not list it was really written after that seal, and
-- before the first seal that does list it.
delete from {results}.outside where run_id in (
    with listed as (
        select run_id, earliest_at, coalesce(min(head.sealed_at), 'infinity') as written_by
        from runs left join sealed_heads head using (run_id) group by all
    )
    select run_id from listed asof join seals on seals.sealed_at < written_by
    where earliest_at < sealed_at - clock_allowance() and sealed_at < {end} and written_by > {start}
    union all
    select run_id from {results}.faults
    where code in ('backdated', 'misdated_seal') and not is_after_seal
);

-- A run leaves the scope when all its events are outside the period. But the dates of an untrusted
-- run prove nothing, and an open run from before the period may have had later events that were
-- deleted. Such a run leaves only if all its findings came after the closing seal.
delete from {results}.runs where run_id in (
    select run_id from {results}.outside join runs using (run_id)
    group by run_id, events, trusted, outcome
    having count(*) = events and (
        (trusted and (outcome <> 'open' or bool_or(is_after_period)))
        or run_id not in (select run_id from {results}.faults
                          where verdict <> 'intact' and not is_after_seal and run_id is not null)
    )
);

-- The findings that affect the scope. The controls read the whole ledger, so a `broken` finding
-- counts wherever it is, unless it came after the closing seal. An `unproven` finding counts only if
-- its run is in scope.
create table {results}.integrity as
select fault.* exclude (position, is_after_seal) from {results}.faults fault
where case
    when run_id is null or run_id not in (select run_id from runs) then true
    when run_id not in (select run_id from {results}.runs) then verdict = 'broken' and not is_after_seal
    when is_after_seal and code <> 'open_run' then not exists (
        from {results}.outside event where event.run_id = fault.run_id and event.sequence = fault.sequence
    )
    else true
end
order by position;
