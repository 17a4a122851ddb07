"""Data joined to a sensor and an agent, and the presets."""
