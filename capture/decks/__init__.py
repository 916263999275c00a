"""Placeholders for shuffled cards, each of which is drawn when it is first read."""
