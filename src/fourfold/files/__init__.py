"""Readers, dialects, the truth join and evaluate()."""
