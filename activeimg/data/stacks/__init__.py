"""Measured LED stacks: one frame for each LED of an array, for each specimen."""
