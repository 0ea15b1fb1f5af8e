"""What a table's cells mean: kinds of column, categories, labels and missing marks."""
