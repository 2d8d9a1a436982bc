-- From the workers' `parts` to `loaded`: each event once, without the lines that are no event.

create macro is_rejected(status) as status in ('malformed', 'torn_line');
create macro is_well_signed(status) as status in ('verified', 'key_not_valid');
create macro is_ending(type) as type in ('run.completed', 'run.failed', 'run.abandoned');

-- Whether `link` names an event. A receipt that holds nulls may be hashed with or without them.
create macro links_to(link, digest, receipt_facts) as
    coalesce(link = digest or list_contains(receipt_facts ->> '$.other_digests[*]', link), false);

create table reported (code text, run_id text, sequence bigint, id bigint, message text);

-- A copy with a wrong signature is a fault of its own, so it is no repeat.
create table repeats as
select id, run_id, sequence
from parts left join keys on keys.name = parts.signer
where status <> 'bad_signature'
  and hash(digest) in (select hash(digest) from parts group by all having count(*) > 1)
  and not is_rejected(status)
qualify row_number() over (partition by digest, status order by revoked_at is not null, role, id) > 1;

insert into reported
select 'duplicate', run_id, sequence, id, 'The same event again; it is counted once.' from repeats
union all
select status, run_id, sequence, id, problem from parts where is_rejected(status);

create view loaded as
select * from parts where not is_rejected(status) and id not in (select id from repeats);
