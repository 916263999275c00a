"""Saving an environment's state, putting it back, and running it under our control."""
