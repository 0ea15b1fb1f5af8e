"""From a matrix of columns to the hidden matrix H."""
