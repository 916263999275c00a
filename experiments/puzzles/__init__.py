"""The source puzzles: their published figures, and their open questions."""
