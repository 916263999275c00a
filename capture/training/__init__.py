"""Scoring the agent of a study as it was trained: its wrappers, and what it may not read."""
