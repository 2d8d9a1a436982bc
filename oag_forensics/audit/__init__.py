"""Testing behaviour against the policy. Each rule is SQL, shown to the auditor as written."""
