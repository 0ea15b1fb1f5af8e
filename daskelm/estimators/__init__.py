"""The scikit-learn classes: thin wrappers that hold a model and, perhaps, its store."""
