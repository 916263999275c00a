"""Remembering captures, in memory and on disk, while their environment is unchanged."""
