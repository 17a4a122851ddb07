"""A regular package, or `experiments/own_parts.py` would hide it once that has been imported."""
