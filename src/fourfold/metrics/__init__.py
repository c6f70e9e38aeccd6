"""Pure NumPy formulas over tallies, and the one catalogue of them."""
