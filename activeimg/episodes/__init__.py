"""Environments, the acquisition loop, rewards and trajectories."""
