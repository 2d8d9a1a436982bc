def audit_exceptions(world):
    """The code of each exception that an audit of the world's ledger finds."""
    case = world.forge.load(payloads=world.payloads, policy=world.policy)
    return list(case.audit().findings.code)
