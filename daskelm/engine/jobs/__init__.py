"""What the passes over the rows compute."""
