"""What an echo-state network adds to the operations of an ELM."""
