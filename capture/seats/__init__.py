"""Other people's games of several seats: PettingZoo's by capture, OpenSpiel's by their trees."""
