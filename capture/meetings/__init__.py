"""What a call holds in the middle of its run, by which two paths are seen to meet."""
