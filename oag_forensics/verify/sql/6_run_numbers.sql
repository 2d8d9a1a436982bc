-- Finds removed runs. Each writer numbers its runs, as invoices are numbered, so a gap shows one.
-- Reads: chain, reported, signed_heads, head_checks, options
-- Creates: numbered_starts, number_gaps, runs_without_start

create table numbered_starts as
select id, run_id, sequence, writer_id, run_number, status, as_time(timestamp) as started_at
from chain where writer_id is not null;

insert into reported
select 'fork', run_id, sequence, id,
       format('The writer {} gave the run number {} to more than one run.', writer_id, run_number)
from numbered_starts where is_well_signed(status)
qualify count(distinct run_id) over (partition by writer_id, run_number) > 1;

create table number_gaps as
with well_signed_range as (
    -- A run under an unknown key may fill a gap between well-signed runs, but cannot create one.
    select writer_id, min(run_number) as lowest, max(run_number) as highest
    from numbered_starts where is_well_signed(status) group by writer_id
),
numbers as (
    select writer_id, run_number, min(run_id) as run_id, min(id) as id,
           min(started_at) as started_at
    from numbered_starts left join well_signed_range using (writer_id)
    where status <> 'bad_signature' and coalesce(run_number between lowest and highest, true)
    group by all
)
select *, lag(run_number) over counted + 1 as first_missing, run_number - 1 as last_missing,
       run_number - first_missing as size, lag(started_at) over counted as since
from numbers
window counted as (partition by writer_id order by run_number)
qualify size > 0;

-- A run whose first event was changed or removed leaves a gap in the numbers, but it has a finding
-- already. Such a run is matched to its gap by time or by number, and that gap is not reported.
create table runs_without_start as
select run_id, any_value(writer_id) as writer_id, any_value(run_number) as run_number,
       min(as_time(timestamp)) as seen_at
from chain
where run_id in (select run_id from reported where code in ('bad_signature', 'missing_events'))
  and run_id not in (select run_id from numbered_starts where status <> 'bad_signature')
  and exists (from number_gaps)
group by run_id
having not bool_or(type = 'run.started' and status <> 'bad_signature');

delete from number_gaps where id in (
    select gap.id from number_gaps gap
    asof right join runs_without_start run on run.seen_at >= gap.since
    where run.seen_at <= gap.started_at
    group by gap.id, gap.size having count(*) = gap.size
    union all
    select gap.id from number_gaps gap join runs_without_start run
        on run.writer_id = gap.writer_id and run.run_number = gap.first_missing and gap.size = 1
);

-- Gaps before sealed runs are not reported again if the seals have named enough missing runs.
delete from number_gaps
where run_id in (select run_id from signed_heads)
  and (select sum(size) from number_gaps where run_id in (select run_id from signed_heads))
   <= (select count(distinct run_id) from head_checks where events is null);

insert into reported
select if(is_extract, 'extract', 'missing_run'), null, null, id,
       if(size = 1,
          format('Run number {} of the writer {} is missing.', first_missing, writer_id),
          format('Run numbers {} to {} of the writer {} are missing.',
                 first_missing, last_missing, writer_id))
from number_gaps, options;
