"""Telling an environment's state from its book-keeping, by placeholders that notice a use."""
