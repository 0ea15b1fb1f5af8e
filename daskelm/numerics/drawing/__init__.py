"""The ways to choose hidden nodes."""
