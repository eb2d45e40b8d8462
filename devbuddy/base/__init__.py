"""Helpers that know nothing of agents: errors, text, paths, files and diffs."""
