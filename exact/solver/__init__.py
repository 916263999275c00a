"""Solving Bellman equations, with a bound on the error. Nothing here knows a game or a table."""
