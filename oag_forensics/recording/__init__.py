"""What any recorded agent needs, whatever runs it: the checks of the policy, and redaction."""
