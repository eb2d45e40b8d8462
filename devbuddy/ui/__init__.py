"""The terminal: writing to it, asking on it, and showing events."""
