"""The sets of rows that a model rests on: their statistics, their kept copies and their roles."""
