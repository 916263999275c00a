"""A finite MDP as one sparse table: building it, transforming it and solving it."""
