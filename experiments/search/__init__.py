"""`exactgym tune`: searching an agent's settings with Optuna, against exact regret."""
