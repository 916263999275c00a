"""Stand-ins for every source of random numbers, whose draws a path answers."""
