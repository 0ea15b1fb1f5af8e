"""The ways in which columns become features, a kind in each file."""
