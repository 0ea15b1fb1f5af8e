"""Any container or file as aligned, checked runs of rows, and the way back to its labels."""
