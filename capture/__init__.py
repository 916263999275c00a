"""From a user's environment and its wrappers to the problem inside."""
