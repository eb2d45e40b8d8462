"""Text files for the file tools: reading, editing and writing them without stray changes."""
