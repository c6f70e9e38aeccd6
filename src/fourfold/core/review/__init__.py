"""A model's review, for any kind: how it compares with a baseline, over time and between groups.

A *view* is the same rows in fewer groups, such as by week alone. A *measure* is a value with the
range that it may lie in. A *baseline* is the saved counts of other rows. A *finding* is one
sentence on what stands out, once the number of things that were looked at is allowed for.
"""
