"""Readers of table files: CSV, Parquet and the folders that hold them."""
