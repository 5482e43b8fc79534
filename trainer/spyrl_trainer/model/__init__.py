"""The model in this process: reading log-probabilities from it, and playing with it."""
