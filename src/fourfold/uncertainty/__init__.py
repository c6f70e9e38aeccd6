"""Intervals, paired tests and sequential tests."""
