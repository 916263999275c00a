"""`solve`, `evaluate` and all that they say about a policy. Start at `api`."""
