"""A live view of an ELM. It works on a copy, until the user applies that to the model."""
