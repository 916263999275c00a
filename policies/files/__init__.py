"""Policies to and from files. No code is run from any."""
