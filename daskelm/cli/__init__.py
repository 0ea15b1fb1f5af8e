"""The daskelm command."""
