"""Calling a user's code, reading its answers, and checking that it plays as it is listed."""
