"""The games that ship with exactgym, and the parts that they share."""
