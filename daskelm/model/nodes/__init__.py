"""Adding and removing hidden nodes."""
