-- Settles the signature statuses that a worker cannot decide from one line, and reports the events
-- that do not verify. `chain` is `loaded` with each event's final status.
-- Reads: parts, loaded, keys, sealed_heads
-- Creates: chain, corrected_statuses (the statuses that changed), undecided_runs

create table undecided_runs as select distinct run_id from parts where status = 'no_key_fits';

-- An event that was tried against several keys, and that none verifies, either has an unknown key
-- or was changed. Its key is unknown if unbroken links lead from it to a later well-signed event,
-- or if nothing in its run verifies. Otherwise it was changed.
create table corrected_statuses as
with suspects as (
    select id, run_id, sequence, status, digest, previous_digest from loaded
    where run_id in (select run_id from undecided_runs)
),
successors as (
    select run_id, sequence - 1 as sequence, previous_digest as digest,
           bool_or(is_well_signed(status)) as next_is_well_signed
    from suspects group by all
),
followed as (
    select * from suspects left join successors using (run_id, sequence, digest)
),
places as (
    -- Look ahead for whichever comes first: an event that a well-signed one links to (true), or
    -- an event that nothing links to (false). `next_is_well_signed` is null for the latter.
    select run_id, sequence,
           lead(case when bool_or(next_is_well_signed) then true
                     when count(next_is_well_signed) = 0 then false end
                ignore nulls) over (partition by run_id order by sequence) as leads_to_well_signed,
           bool_or(bool_or(is_well_signed(status))) over (partition by run_id) as run_verifies
    from followed group by run_id, sequence
)
select id,
       if(not run_verifies or next_is_well_signed
              or (not next_is_well_signed and leads_to_well_signed),
          'unknown_key', 'bad_signature') as status,
       null::text as problem
from followed join places using (run_id, sequence)
where followed.status = 'no_key_fits';

-- A thief can backdate, so a revoked key's event counts only under a seal from before the
-- revocation. If the run does not match that seal, 5_seals.sql reports it.
insert into corrected_statuses
select id, 'key_not_valid',
       format('The key {} was revoked at {}. No earlier seal covers these events, so they may '
              || 'have been signed after that.', signer, utc(revoked_at))
from loaded join keys on keys.name = loaded.signer
where status = 'verified' and revoked_at is not null and not exists (
    select 1 from sealed_heads head
    where head.run_id = loaded.run_id and head.sequence >= loaded.sequence
      and head.sealed_at < revoked_at
      and is_later(as_time(loaded.timestamp), head.sealed_at) is not true
);

create view chain as
select loaded.* replace (
    coalesce(corrected_statuses.status, loaded.status) as status,
    coalesce(corrected_statuses.problem, loaded.problem) as problem
)
from loaded left join corrected_statuses using (id);

-- Each changed event is its own finding. A key that is unknown or not valid is one finding in a
-- run, however many events it signed there. An unknown key has no `signer`; `problem` names it.
insert into reported
select status, run_id, sequence, id, problem from chain where status = 'bad_signature'
union all
select status, run_id, min(sequence), arg_min(id, (sequence, id)), arg_min(problem, (sequence, id))
from chain where status in ('key_not_valid', 'unknown_key')
group by status, run_id, coalesce(signer, problem);
