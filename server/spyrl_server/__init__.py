"""The game server: it owns documents, deals, masked views, votes and rewards."""
