"""Adding and removing rows."""
