"""Deciding what may run: reading a command, modes, rules and secrets."""
