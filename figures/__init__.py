"""Every Matplotlib drawing, from plain arrays."""
