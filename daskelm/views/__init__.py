"""Displays: progress bars."""
