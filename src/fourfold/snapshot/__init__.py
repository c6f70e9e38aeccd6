"""Frozen tallies, their algebra, gates and the saved form."""
