"""Recording the regret of an agent that someone else runs, as while it learns."""
