"""The values of a problem: its optimum, and those of a policy."""
