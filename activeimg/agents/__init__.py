"""The agent and its parts: encoders, memory, policies, classifiers and stop rules."""
