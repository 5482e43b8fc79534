"""The trainer: it takes finished games from the server, and gives back better weights."""
