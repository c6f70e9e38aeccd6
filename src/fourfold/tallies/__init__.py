"""Mergeable state. Every tally has an empty value and an associative merge."""
