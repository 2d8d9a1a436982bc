-- control: approval_missing
-- objective: A gated action ran only after an approval.
-- population: Gated actions that ran.
-- needs: policy
select run_id, sequence, item, doubtful, approvals is not null or if(is_foreign, null, false) as passed,
       format('an approval ({}) before {} ran', gate, tool) as expected,
       'it ran with none' as happened
from gated;

-- control: approval_mismatch
-- objective: What ran is the very tool and input that was approved.
-- population: Approved actions that ran.
select run_id, sequence, item, doubtful, despite(mismatched, approved) as passed,
       format('an approval of {} with input {}', named(ran.tool), named(ran.input_digest)) as expected,
       format('{} approved {} with input {}', approver, named(given.tool), named(given.input_digest))
           as happened,
       [approval] as evidence
from gated ran join approval_checks given using (record);

-- control: approval_expired
-- objective: Each attempt began before the approval, and its request, ran out.
-- population: Approved actions that ran.
select run_id, sequence, item, doubtful, despite(expired, approved) as passed,
       format('{} to begin by {}', named(ran.tool), utc(expires_at)) as expected,
       if(began_at > expires_at, format('an attempt began at {}', utc(began_at)),
          'the approval itself came later') as happened,
       [approval] as evidence
from gated ran join approval_checks using (record);

-- control: self_approval
-- objective: Nobody approved their own run or action.
-- population: Approved actions that ran.
select run_id, sequence, item, doubtful, despite(is_own, approved) as passed,
       format('someone else to approve {}', named(ran.tool)) as expected,
       format('{} approved their own action', approver) as happened,
       [approval] as evidence
from gated ran join approval_checks using (record);

-- control: approver_not_authorized
-- objective: The approver was an owner, or held an approver's role, when deciding.
-- population: Approved actions that ran.
-- needs: policy
select run_id, sequence, item, doubtful, 
       -- An approval of another tool is a mismatch, whoever gave it.
       despite(unauthorized and given.tool is not distinct from ran.tool, approved) as passed,
       format('{} to approve {}', if(gate = 'owner', 'an owner', 'a holder of an approver role'),
              ran.tool) as expected,
       format('{} approved, and was none then', approver) as happened,
       [approval] as evidence
from gated ran join approval_checks given using (record);

-- control: approval_not_personal
-- objective: The approver signed with their own key.
-- population: Approved actions that ran, under a policy that wants personal keys.
-- needs: policy
select run_id, sequence, item, doubtful, despite(impersonal, approved) as passed,
       format('the approval to be signed with the key of {}', approver) as expected,
       'a runtime key signed it' as happened,
       [approval] as evidence
from gated join approval_checks using (record)
join trusted_runs using (run_id) join policies using (policy)
where personal_approval_keys;

-- control: second_approver_missing
-- objective: Two different people approved each two-person action.
-- population: Two-person actions that ran with at least one valid approval.
-- needs: policy
select run_id, sequence, item, doubtful, approved as passed,
       format('two valid approvers of {}', tool) as expected,
       'there was one' as happened,
       approvals as evidence
from gated where gate = 'two_person' and approvers > 0;

-- control: rejected_action_ran
-- objective: An action that was rejected did not run afterwards.
-- population: Actions that ran.
select run_id, ran.sequence, item, doubtful,
       if(is_foreign, null, rejected is null or ran.sequence < rejected) as passed,
       format('{} not to run after its rejection', named(tool)) as expected,
       'it ran' as happened,
       [rejected] as evidence
from executions ran left join (
    select run_id, action, min(sequence) as rejected from decisions
    where type in ('approval.rejected', 'tool.rejected') group by all
) using (run_id, action);
