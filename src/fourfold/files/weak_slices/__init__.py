"""The search for where a model is weak, among single columns and pairs, in one pass.

A column's *levels* are its values or, of many numbers, narrow ranges that end up joined into
*bands*. A *trial* is a row that the metric is a share of, and an *error* a trial that went badly.
"""
