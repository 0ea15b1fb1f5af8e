"""The kinds of hidden node, and the ways to initialise them."""
