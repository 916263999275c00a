"""What the commands say about one game or policy, in words, tables and figures."""
