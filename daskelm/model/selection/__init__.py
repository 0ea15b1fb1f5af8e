"""Choosing the size, the nodes and the ridge."""
