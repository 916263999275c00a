"""Scoring, diagnosing and training agents. Only the modules that need torch import it."""

__all__: list[str] = []
