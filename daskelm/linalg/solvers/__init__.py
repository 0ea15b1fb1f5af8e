"""The ways to solve ridge regression from a summary."""
