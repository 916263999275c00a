"""Solving a Markov chain's linear system, x = right + P · x, by iteration or elimination."""
