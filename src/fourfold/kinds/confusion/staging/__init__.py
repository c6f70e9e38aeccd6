"""From the arguments of an update, with one label a row, to cells that are ready to commit.

The rows are cut into *slices*, which threads count apart. The *short path* skips all that for a
small batch whose labels and groups are known already.
"""
