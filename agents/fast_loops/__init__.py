"""Our own training loops for SB3's models: the same updates, on far more samples a second."""
