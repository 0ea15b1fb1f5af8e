"""Choosing guided nodes on a sample of the rows."""
