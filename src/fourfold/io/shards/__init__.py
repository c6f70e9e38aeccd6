"""What a dataset is made of: finding its files, and taking the wanted columns from each.

A *shard* is one of the tables of a source. Its *partition* is the keys that folders named
`key=value` give to all its rows.
"""
