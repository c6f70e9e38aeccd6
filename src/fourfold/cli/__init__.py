"""Flags to calls, results to the terminal."""
