"""Any container or file to aligned, checked runs of rows, and labels back."""
