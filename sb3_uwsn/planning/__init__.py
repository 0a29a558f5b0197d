"""The problem that one step poses to a scheduler, and searches over its subsets."""
