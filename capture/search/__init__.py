"""The exact table of someone's environment, found by running it once for each outcome of chance."""
