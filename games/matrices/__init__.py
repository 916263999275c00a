"""MDPs given as matrices: `layouts` finds them in what was given, and `read` lists their edges."""
