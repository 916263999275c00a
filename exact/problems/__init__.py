"""The general kinds of problem: from rules, from matrices, and from other problems."""
