"""How rows are divided: into batches, folds and a holdout."""
