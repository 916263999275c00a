"""The public name of the function behind `exactgym answers`."""

from .reports.puzzles.answers import write_answers

__all__ = ["write_answers"]
