"""Gradient descent, for the perceptron and for the networks that become trained nodes."""
