"""The first fit."""
