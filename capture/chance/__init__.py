"""Listing every outcome of the random draws that an environment makes."""
