-- Gives each finding its file, line and verdict, and each run the worst verdict of its findings.
-- Reads: reported, other_findings, codes, parts, run_bounds, seal_checks
-- Creates: findings, run_verdicts

create table findings as
select code, codes.verdict, run_id, sequence, file, line, message, id as record
from (
    select reported.*, parts.file, parts.line from reported left join parts using (id)
    union all by name
    select * from other_findings
)
join codes using (code)
order by severity desc, id nulls first, code, run_id;

create table run_verdicts as
select run_id,
       coalesce(found.verdict, 'intact') as verdict,
       not coalesce(found.verdict = 'broken' or lacks_key, false) as trusted,
       if(is_open, 'open', replace(last_type, 'run.', '')) as outcome,
       events,
       coalesce(found.findings, 0) as findings,
       sealed.sealed_at,
       source
from run_bounds
left join (
    select run_id, arg_max(codes.verdict, severity) as verdict, count(*) as findings,
           bool_or(code = 'unknown_key') as lacks_key
    from findings join codes using (code) group by run_id
) found using (run_id)
left join (
    select run_id, max(sealed_at) as sealed_at from seal_checks where matches group by run_id
) sealed using (run_id);
