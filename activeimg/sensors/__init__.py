"""What an action measures and what it costs."""
