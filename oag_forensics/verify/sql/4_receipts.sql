-- Checks the rules that only Agent Receipts have: a chain has one issuer, nothing follows its
-- terminal receipt, and no receipt reports dropped events.
-- Reads: chain
-- Creates: receipts

create table receipts as
select id, run_id, sequence, receipt_facts ->> '$.issuer' as issuer,
       receipt_facts ->> '$.ending' as ending, receipt_facts ->> '$.dropped' as dropped,
       receipt_facts ->> '$.idempotency_key' as idempotency_key
from chain where receipt_facts is not null and status <> 'bad_signature';

insert into reported
select 'broken_link', run_id, sequence, id,
       if(follows_terminal, 'This receipt follows the terminal receipt, which ended its chain.',
          'This receipt has a different issuer from the receipt before it.')
from (
    select *, lag(ending) over earlier is not null as follows_terminal,
           lag(issuer) over earlier <> issuer as changes_issuer,
           lag(sequence) over earlier as before
    from receipts window earlier as (partition by run_id order by sequence, id)
)
where (follows_terminal or changes_issuer) and before < sequence;

insert into reported
select 'events_dropped', run_id, sequence, id,
       format('The issuer reports that it dropped {}, so what happened there was never recorded.',
              dropped)
from receipts where dropped is not null;
