"""Displays: progress bars, notebook output, plots, the dashboard and the report."""
