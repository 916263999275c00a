"""Everything that can act, behind one adapter. Start at `adapt.as_policy`."""
