"""Labelled arrays, and what the CF conventions say about them."""
