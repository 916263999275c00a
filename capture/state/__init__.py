"""What an environment holds: finding it, saving it and putting it back."""
