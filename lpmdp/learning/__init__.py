"""Learning from experience: models fitted to logs, and robust Q-learning."""
