"""`model.plot`, and the drawings that it shares with the dashboard and the report."""
