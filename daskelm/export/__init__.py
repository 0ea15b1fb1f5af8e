"""Models in forms that need no daskelm."""
