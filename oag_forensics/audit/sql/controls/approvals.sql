-- The controls on approvals. An action is gated if the policy says that it needs approval.
-- Reads: gated, gated_approvals, entitled, executions, rejections, policies
-- Creates: nothing; each control is one query

-- control: approval_missing
-- objective: A gated action ran only after an approval.
-- population: Gated actions that ran.
-- unit: action
-- needs: policy
select run_id, sequence, item, doubtful, approvals is not null as passed,
       if(passed, null, 'approvals') as assumes,
       format('an approval ({}) before {} ran', gate, tool) as expected,
       'it ran without one' as happened
from gated;

-- control: approval_mismatch
-- objective: The tool and input that ran are exactly those that were approved.
-- population: Approved actions that ran.
-- unit: action
select run_id, sequence, item, doubtful, is_approved as applies, assumes,
       despite(mismatched, approved) as passed, 'a `timestamp` is missing' as lacks,
       format('an approval of {} with input {}', named(tool), named(input_digest)) as expected,
       format('{} approved {} with input {}', approver, named(approved_tool), named(approved_input))
           as happened,
       [approval] as evidence
from gated_approvals;

-- control: approval_expired
-- objective: Each attempt began before the approval and its request expired.
-- population: Approved actions that ran, where the approval or its request has an expiry.
-- unit: action
select run_id, sequence, item, doubtful, is_approved and has_expiry as applies, assumes,
       despite(expired, approved) as passed,
       'a `timestamp` is missing, or `expires_at` cannot be read' as lacks,
       format('{} to begin by {}', named(tool),
              if(isfinite(expires_at), utc(expires_at), 'the expiry of its approval')) as expected,
       if(began_at > expires_at, format('an attempt began at {}', utc(began_at)),
          'the approval was given after it had expired') as happened,
       [approval] as evidence
from gated_approvals;

-- control: self_approval
-- objective: Nobody approved their own run or action.
-- population: Approved actions that ran.
-- unit: action
select run_id, sequence, item, doubtful, is_approved as applies, assumes,
       despite(is_own, approved) as passed, 'a `timestamp` is missing' as lacks,
       format('someone else to approve {}', named(tool)) as expected,
       format('{} approved their own action', approver) as happened,
       [approval] as evidence
from gated_approvals;

-- control: approver_not_authorized
-- objective: The approver was a current owner, or held an approver's role, when deciding.
-- population: Approved actions that ran.
-- unit: action
-- needs: policy
select run_id, sequence, item, doubtful, is_approved as applies, assumes,
       -- An approval of another tool is a mismatch, whoever gave it.
       despite(unauthorized and approved_tool is not distinct from ran.tool, approved) as passed,
       'a `timestamp` is missing' as lacks,
       format('{} to approve {}', if(gate = 'owner', 'an owner', 'a holder of an approver role'),
              ran.tool) as expected,
       concat(approver, ' approved', ' at ' || utc(approved_at), ', but ',
              why_not_held(may_approve, approved_at)) as happened,
       [approval] as evidence
from gated_approvals ran
left join entitled on entitled.policy = ran.policy and entitled.tool = ran.tool
    and entitled.actor = approver;

-- control: approval_not_personal
-- objective: The approver signed with their own key.
-- population: Approved actions that ran, under a policy that requires personal keys.
-- unit: action
-- needs: policy
select run_id, sequence, item, doubtful, is_approved as applies, assumes,
       despite(impersonal, approved) as passed, 'a `timestamp` is missing' as lacks,
       format('the approval to be signed with the key of {}', coalesce(approver, 'the approver'))
           as expected,
       'a runtime key signed it' as happened,
       [approval] as evidence
from gated_approvals join policies using (policy)
where personal_approval_keys;

-- control: second_approver_missing
-- objective: Two different people approved each two-person action.
-- population: Two-person actions that ran with at least one valid approval.
-- unit: action
-- needs: policy
select run_id, sequence, item, doubtful, approvers > 0 as applies,
       if(applies, null, 'approvals') as assumes,
       approved as passed, 'a `timestamp` is missing' as lacks,
       format('two valid approvers of {}', tool) as expected,
       'only one person gave a valid approval' as happened,
       approvals as evidence
from gated where gate = 'two_person';

-- control: rejected_action_ran
-- objective: No attempt of an action began after the action was rejected.
-- population: Actions that ran.
-- unit: action
select run_id, sequence, item, doubtful, 'approvals' as assumes,
       case when surely < sequence then false when possibly < sequence then null else true end
           as passed,
       'an earlier rejection does not say which action it is about' as lacks,
       format('{} not to run after a rejection', named(tool)) as expected,
       'it ran anyway' as happened,
       [coalesce(surely, possibly)] as evidence
from executions left join rejections using (item)
where begins;
