"""Games of several seats: values, best responses and equilibria, in the sequence form."""
