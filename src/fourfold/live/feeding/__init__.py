"""From a source's records to a monitor's events.

A *feed* gives each field its role, applies filters and bands, and passes over malformed events.
"""
