"""Placeholders for continuous draws, which split when compared and have a mean when paid."""
