"""Echo-state networks: nodes whose values rest on the earlier steps of a series."""
