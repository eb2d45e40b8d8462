"""Deciding what may run: requests, modes and rules."""
