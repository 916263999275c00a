"""What the commands say about one game or policy, as records that print as text or JSON."""
