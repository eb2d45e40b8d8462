"""A running devbuddy: its parts wired together, and what it keeps between runs."""
