"""The quick way with wrappers that only map: each is asked about a table that is known already."""
