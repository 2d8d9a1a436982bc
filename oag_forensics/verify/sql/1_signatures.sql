-- From `loaded` to `chain`: each event with what its signature says.

create table unfit_runs as select distinct run_id from parts where status = 'no_key_fits';

-- No key fits, and no key id says which should. The key is unknown if the chain leads from the
-- event to a later verified one, or if nothing in its run verifies. Otherwise it was changed.
create table restated as
with suspects as (
    select id, run_id, sequence, status, digest, previous_digest from loaded
    where run_id in (select run_id from unfit_runs)
),
successors as (
    select run_id, sequence - 1 as sequence, previous_digest as digest,
           bool_or(is_well_signed(status)) as vouched
    from suspects group by all
),
followed as (
    select * from suspects left join successors using (run_id, sequence, digest)
),
places as (
    -- A walk along the chain ends well before a verified event, and badly where no link goes on.
    select run_id, sequence,
           lead(case when bool_or(vouched) then true when count(vouched) = 0 then false end
                ignore nulls) over (partition by run_id order by sequence) as later_walk_ends_well,
           bool_or(bool_or(is_well_signed(status))) over (partition by run_id) as run_verifies
    from followed group by run_id, sequence
)
select id,
       if(not run_verifies or vouched or (not vouched and later_walk_ends_well),
          'unknown_key', 'bad_signature') as status,
       null::text as problem
from followed join places using (run_id, sequence)
where followed.status = 'no_key_fits';

-- A thief can backdate, so a revoked key's event counts only under a seal from before the
-- revocation. If the run does not match that seal, the seal checks break it.
insert into restated
select id, 'key_not_valid',
       format('The key {} was revoked at {}, and signed events that no seal from before then covers.',
              signer, utc(revoked_at))
from loaded join keys on keys.name = loaded.signer
where status = 'verified' and revoked_at is not null and not exists (
    select 1 from sealed_heads head
    where head.run_id = loaded.run_id and head.sequence >= loaded.sequence
      and head.sealed_at < revoked_at
      and is_later(as_time(loaded.timestamp), head.sealed_at) is not true
);

create view chain as
select loaded.* replace (
    coalesce(restated.status, loaded.status) as status,
    coalesce(restated.problem, loaded.problem) as problem
)
from loaded left join restated using (id);

-- Each changed event is a fault of its own. A key that is unknown or not valid is one fault in a
-- run, however many events it signed there. An unknown key has no `signer`; `problem` names it.
insert into reported
select status, run_id, sequence, id, problem from chain where status = 'bad_signature'
union all
select status, run_id, min(sequence), arg_min(id, (sequence, id)), arg_min(problem, (sequence, id))
from chain where status in ('key_not_valid', 'unknown_key')
group by status, run_id, coalesce(signer, problem);
