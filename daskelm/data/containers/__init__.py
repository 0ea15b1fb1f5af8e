"""Arrays, tables and grids as matrices of numbers."""
