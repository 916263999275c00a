"""Running one reset or step of someone's environment, and listing its outcomes."""
