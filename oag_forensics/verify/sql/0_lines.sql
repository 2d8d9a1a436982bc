-- Sets aside the lines that are not events, and the duplicates. Each check adds its findings to
-- `reported`, where `id` is the line in `parts` that a finding is about.
-- Reads: parts, keys
-- Creates: loaded, duplicates, reported, and the macros below

create macro is_rejected(status) as status in ('malformed', 'torn_line');
-- The signature matches a known key, though that key may not have been allowed to sign.
create macro is_well_signed(status) as status in ('verified', 'key_not_valid');
create macro is_ending(type) as type in ('run.completed', 'run.failed', 'run.abandoned');

-- Whether `link` points to the event with this digest.
-- A receipt that holds nulls may be hashed with or without them.
create macro links_to(link, digest, receipt_facts) as
    coalesce(link = digest or list_contains(receipt_facts ->> '$.other_digests[*]', link), false);

create table reported (code text, run_id text, sequence bigint, id bigint, message text);

-- A copy with a bad signature is not a duplicate, because it is a finding of its own. The copy that
-- is kept has an unrevoked key, if any copy does. The test on hashes is only there for speed.
create table duplicates as
select id, run_id, sequence
from parts left join keys on keys.name = parts.signer
where status <> 'bad_signature'
  and hash(digest) in (select hash(digest) from parts group by all having count(*) > 1)
  and not is_rejected(status)
qualify row_number() over (
    partition by digest, status order by revoked_at is not null, role, id
) > 1;

insert into reported
select 'duplicate', run_id, sequence, id, 'This line repeats an event, which is counted only once.'
from duplicates
union all
select status, run_id, sequence, id, problem from parts where is_rejected(status);

create view loaded as
select * from parts where not is_rejected(status) and id not in (select id from duplicates);
