"""What a model says about rows, and how well."""
