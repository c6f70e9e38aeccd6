"""Rows that another system manages: DuckDB's queries, and Delta and Iceberg tables.

A table's library says which files are current. Each is an *entry*, which fourfold reads as it does
any Parquet file, unless deletes or a changed schema mean that only the library can read it rightly.
"""
