"""How each kind of model is laid out in a store's commit."""
