"""Games of several seats from other libraries: PettingZoo's by capture, OpenSpiel's by their trees."""
