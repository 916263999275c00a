"""Batches of episodes. Every kind of environment is a thin face on a simulator."""
