"""Formulas that the world obeys and the network assumes."""
