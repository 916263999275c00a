"""Games of several players: one seat as an environment, exploitability and equilibria."""
