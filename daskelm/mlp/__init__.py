"""The data-parallel multilayer perceptron."""
