"""What surrounds a command: its cluster, its retries and its signals."""
