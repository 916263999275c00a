"""The one place that knows what a wrapper does."""
