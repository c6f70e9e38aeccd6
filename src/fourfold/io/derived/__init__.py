"""What is worked out from a column's cells before they are counted. It all takes Arrow arrays.

A *clause* is one comparison that a row must meet. *Bands* and *periods* are groups made from
numbers and from times. An *item* is one element of a list, or a field of one.
"""
