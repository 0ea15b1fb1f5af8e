"""A fitted model as an immutable value, and the operations that make one from another."""
