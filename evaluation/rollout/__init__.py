"""Measuring agents by playing episodes, with the exact action values at hand."""
