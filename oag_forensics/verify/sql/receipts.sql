-- The further rules of an Agent Receipts chain.

create table receipts as
select id, run_id, sequence, receipt_facts ->> '$.issuer' as issuer,
       receipt_facts ->> '$.ending' as ending, receipt_facts ->> '$.key' as key,
       receipt_facts ->> '$.dropped' as dropped
from chain where receipt_facts is not null and status <> 'bad_signature';

insert into reported
select 'broken_link', run_id, sequence, id,
       if(follows_terminal, 'It follows a terminal receipt.', 'It has another issuer than its chain.')
from (
    select *, lag(ending) over earlier is not null as follows_terminal,
           lag(issuer) over earlier <> issuer as changes_issuer, lag(sequence) over earlier as before
    from receipts window earlier as (partition by run_id order by sequence, id)
)
where (follows_terminal or changes_issuer) and before < sequence;

insert into reported
select 'events_dropped', run_id, sequence, id,
       format('The issuer reports that it dropped {}, so what happened there was never recorded.',
              dropped)
from receipts where dropped is not null;
