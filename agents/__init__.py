"""Learners. They see sampled observations and rewards, and never a table or a solution."""

__all__: list[str] = []
