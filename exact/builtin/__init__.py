"""Each built-in game's own solver or closed form, under the game's name."""
