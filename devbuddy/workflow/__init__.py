"""State-machine workflows: checks run in a fixed order, and the model only repairs."""
