"""The configuration and the run folder."""
