"""Microscopes, and the records of what they acquired."""
